"""What `import spconv` gives after `patch()`, where neither spconv nor cumm is installed."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lanewise.torch as lt

GRID = [1, 1, 1], [0, 0, 0, 4, 3, 2]
POINTS = np.float32([[3.5, 0, 0, 1], [0, 2, 1, 2], [9, 0, 0, 3], [3, 0.5, 0, 4]])
VOXELS = np.float32([[POINTS[0], POINTS[3]], [POINTS[1], [0] * 4]]), np.int32([[0, 0, 3], [1, 2, 0]]), np.int32([2, 1])


@pytest.fixture(autouse=True)
def alias():
    lt.patch("spconv")
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("spconv", "cumm")]:
        del sys.modules[name]


def test_the_alias_serves_what_frameworks_import():
    lt.patch("spconv")
    import spconv.constants
    import spconv.pytorch.conv
    from spconv.core import ConvAlgo
    from spconv.pytorch.utils import PointToVoxel

    assert float(spconv.__version__[2:]) >= 2.2
    assert importlib.util.find_spec("spconv")
    assert spconv.constants.SPCONV_USE_DIRECT_TABLE
    assert spconv.pytorch is lt.spconv
    assert PointToVoxel is lt.spconv.utils.PointToVoxel
    assert isinstance(spconv.pytorch.SubMConv3d(1, 1, 3, algo=ConvAlgo.Native), spconv.pytorch.conv.SparseConvolution)


def test_the_voxelizer_of_spconv_2():
    import cumm.tensorview as tv
    from spconv.utils import Point2VoxelCPU3d

    limits = {"num_point_features": 4, "max_num_points_per_voxel": 2, "max_num_voxels": 9}
    results = Point2VoxelCPU3d(vsize_xyz=GRID[0], coors_range_xyz=GRID[1], **limits).point_to_voxel(
        tv.from_numpy(POINTS)
    )
    assert_close([each.numpy() for each in results], VOXELS)


def test_the_voxelizers_of_spconv_1():
    from spconv.utils import VoxelGenerator, VoxelGeneratorV2

    generator = VoxelGeneratorV2(voxel_size=GRID[0], point_cloud_range=GRID[1], max_num_points=2)
    result = generator.generate(POINTS)
    assert_close([result[name] for name in ("voxels", "coordinates", "num_points_per_voxel")], VOXELS)
    assert result["voxel_point_mask"].tolist() == [[[1], [1]], [[1], [0]]]
    assert (result["voxel_num"], generator.generate(POINTS, 1)["voxel_num"]) == (2, 1)
    assert generator.grid_size.tolist() == [4, 3, 2]
    # The older one fills a voxel up with its mean.
    assert VoxelGenerator(*GRID, 2).generate(POINTS)[0][1].tolist() == [POINTS[1].tolist()] * 2
    with pytest.raises(ValueError, match="points has masked elements"):
        generator.generate(np.ma.masked_equal(POINTS, 4))


def test_a_model_that_spconv_pickled_whole():
    file = torch.load(Path(__file__).with_name("stored") / "by_spconv.pt", weights_only=False)
    model, x = file["model"], lt.spconv.SparseConvTensor(file["features"], file["indices"], [4, 4, 4], 1)
    model.load_state_dict(model.state_dict())
    assert_close(model.train()(x), file["training"])
    model.eval()[0].act_type = sys.modules["cumm.tensorview"].gemm.Activation.ReLU
    assert model[0](x).features.min() == 0
    assert "SubMConv3d(2, 3," in repr(model)
