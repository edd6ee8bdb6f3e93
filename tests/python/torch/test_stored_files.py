"""Files from earlier versions still load."""

from pathlib import Path

import pytest
import torch
from numpy_cases import OPERATORS
from torch import nn
from torch.testing import assert_close

from lanewise.torch import spconv

STORED = Path(__file__).with_name("stored")


def checkpointed_model():
    return spconv.SparseSequential(
        spconv.SubMConv3d(2, 3, (1, 3, 3)),
        nn.BatchNorm1d(3),
        spconv.SparseConv3d(3, 2, 2, 2, indice_key="down", record_voxel_count=True),
        spconv.SubMConv3d(2, 3, 1),
        spconv.SparseInverseConv3d(3, 2, 2, "down", bias=False),
        spconv.SparseMaxPool3d(2),
        spconv.SparseConvTranspose3d(2, 1, 2, 2),
        spconv.ToDense(),
    ).eval()


def test_a_checkpoint():
    file, model = torch.load(STORED / "checkpoint.pt", weights_only=True), checkpointed_model()
    model.load_state_dict(file["state_dict"])
    assert model.state_dict().keys() == file["state_dict"].keys()
    assert_close(model(spconv.SparseConvTensor(file["features"], file["indices"], [4, 4, 4], 1)), file["out"])


def test_pickled_modules_and_a_sparse_tensor():
    cases = torch.load(STORED / "pickled.pt", weights_only=False)
    assert len(cases) == 3
    for module, inputs, expected in cases:
        assert_close(module(*inputs), expected)


@pytest.mark.parametrize(("kind", "layers"), [("Sparsified", 4), ("Quantized", 3)])
def test_a_pickle_of_a_frozen_model(kind, layers):
    model, inputs, expected = torch.load(STORED / f"{kind.lower()}.pt", weights_only=False)
    assert str(model).count(kind) == layers
    assert_close(model(*inputs), expected)


def test_stored_schemas_are_kept_and_every_operator_is_in_the_table():
    schemas = [schema for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("lanewise::")]
    assert set((STORED / "schemas.txt").read_text().splitlines()) <= set(map(str, schemas))
    tested = {operator.name for operator in OPERATORS.values()} | {"conv_pairs", "on_sites"}  # in test_kernel_maps.py
    tested.add("voxelize_with_rows")  # by voxelize's return_rows
    assert {schema.name for schema in schemas} <= {f"lanewise::{name}" for name in tested}
