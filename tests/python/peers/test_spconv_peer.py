"""The drop-in against spconv's CPU build, with one state dict on both sides."""

import pytest
import spconv.pytorch as theirs
import torch
from spconv.pytorch import utils as their_utils
from torch import nn
from torch.testing import assert_close

from lanewise.torch import spconv as ours

SHAPE = [9, 10, 11]

MODELS = {
    "submanifold": lambda s: [s.SubMConv3d(4, 6, 3, indice_key="a"), s.SubMConv3d(6, 5, 3, indice_key="a")],
    "dilated": lambda s: [s.SubMConv3d(4, 6, (3, 1, 5), dilation=2)],
    "1x1x1": lambda s: [s.SubMConv3d(4, 6, 1), s.SparseConv3d(6, 5, 1)],
    "strided 1x1x1": lambda s: [s.SparseConv3d(4, 6, 1, 2)],
    "strided": lambda s: [s.SparseConv3d(4, 6, 3, 2, (0, 1, 1), record_voxel_count=True)],
    "inverse": lambda s: [s.SparseConv3d(4, 6, 3, 2, 1, indice_key="a"), s.SparseInverseConv3d(6, 5, 3, "a")],
    "transposed": lambda s: [s.SparseConvTranspose3d(4, 6, 3, 2, 1)],
    "dilated transposed": lambda s: [s.SparseConvTranspose3d(4, 6, 3, 2, 1, 2)],
    "pool": lambda s: [s.SparseMaxPool3d(3, 2, 1)],
    "inverse of a pool": lambda s: [s.SparseMaxPool3d(2, indice_key="a"), s.SparseInverseConv3d(4, 5, 2, "a")],
    "block": lambda s: [s.SparseConv3d(4, 6, 3, 2, bias=False), nn.BatchNorm1d(6), nn.ReLU()],
}


@pytest.fixture(autouse=True)
def spconv_on_the_cpu(monkeypatch):
    # Its backward pass asks for a CUDA stream that it never uses.
    monkeypatch.setattr(theirs.ops, "get_current_stream", lambda: 0)
    # On more threads than one, its results are wrong.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def run(package, model):
    torch.manual_seed(1)
    indices = (torch.rand(2, *SHAPE) < 0.15).nonzero().int().contiguous()
    features = torch.randn(len(indices), 4, requires_grad=True)
    out = model(package.SparseConvTensor(features, indices, SHAPE, 2))
    dense = out.dense()
    grads = torch.autograd.grad(dense, [features, *model.parameters()], torch.randn_like(dense))
    return torch.tensor(sorted(out.indices.tolist())), dense, grads, model.state_dict()


@pytest.mark.parametrize(("name", "training"), [*((name, True) for name in MODELS), ("block", False)])
def test_outputs_gradients_and_state(name, training):
    torch.manual_seed(0)
    peer, model = (s.SparseSequential(*MODELS[name](s)) for s in (theirs, ours))
    run(theirs, peer)  # moves the running statistics
    model.load_state_dict(peer.state_dict())
    assert_close(run(ours, model.train(training)), run(theirs, peer.train(training)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("max_voxels", [50, 5000])
def test_point_to_voxel(max_voxels):
    torch.manual_seed(0)
    points = torch.randn(3000, 4) * 2
    results = []
    for utils in (ours.utils, their_utils):
        generator = utils.PointToVoxel([0.5, 1, 2], [-4, -3, -2, 4, 5, 2], 4, max_voxels, 5)
        *voxels, ids = generator.generate_voxel_with_id(points)
        gathered = utils.gather_features_by_pc_voxel_id(voxels[0][:, 0], ids, -7)
        results.append((voxels, ids, gathered, generator.grid_size, generator.vsize, generator.coors_range))
    assert_close(*results, rtol=0, atol=0)
