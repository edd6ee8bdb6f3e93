"""The drop-in against spconv's CPU build, with one state dict on both sides."""

import subprocess
import sys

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


@pytest.mark.parametrize("name", ["SubMConv3d", "SparseConv3d", "SparseConvTranspose3d"])
def test_the_record_under_a_key(name):
    indices, results = (torch.rand(2, *SHAPE) < 0.15).nonzero().int().contiguous(), []
    for package in ours, theirs:
        layer = getattr(package, name)(1, 1, 3, 2, 1, 2, indice_key="a")
        out = layer(package.SparseConvTensor(torch.ones(len(indices), 1), indices, SHAPE, 2))
        data = out.indice_dict["a"]
        pairs = [
            sorted((row, *out.indices[place].tolist()) for row, place in tap.T.tolist() if row >= 0)
            for tap in data.indice_pairs.unbind(1)
        ]
        if data.is_subm:
            del pairs[13]  # spconv leaves the centre out, or not, by its build
        layout = data.indice_pairs.shape, data.indice_pairs.dtype, data.indice_pair_num.tolist()
        results.append((pairs, layout, data.out_spatial_shape, data.stride, data.padding, data.dilation, data.ksize))
    assert results[0] == results[1]


def test_the_alias_beside_spconv_and_cumm():
    """Its voxelizers take and give cumm's tensors, its activations are cumm's, and what it lacks is spconv's."""
    script = """
import pickle, sys, numpy as np, torch, lanewise.torch
lanewise.torch.patch("spconv")
import cumm.tensorview as tv, spconv.pytorch, spconv.utils
for count in 0, 3:
    generator = spconv.utils.Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 2, 2, 2], 4, 9, 2)
    results = generator.point_to_voxel(tv.from_numpy(np.ones((3, 4), np.float32) + 9 * (count == 0)))
    print(type(results[2]) is tv.Tensor, results[2].numpy())
layer = spconv.pytorch.SubMConv1d(1, 1, 3)
print({tv.gemm.Activation.None_: "none"}[layer.act_type])
run = lambda features, indices: layer(spconv.pytorch.SparseConvTensor(features, indices, [1], 1)).features
torch.compile(run, backend="eager", fullgraph=True)(torch.ones(1, 1), torch.zeros(1, 2).int())
layer.act_type = tv.gemm.Activation.ReLU
print(run(-999 * layer.weight[0, 1:2].sign(), torch.zeros(1, 2).int()).item())

assert "spconv.core_cc" not in sys.modules
from spconv.pytorch import functional, ops
import spconv.pytorch.hash
from spconv.pytorch.modules import PrintTensorMeta
torch.set_num_threads(1)
x = spconv.pytorch.SparseConvTensor(torch.randn(3, 2), torch.tensor([[0, 0], [0, 1], [0, 3]]).int(), [4], 1)
layer = spconv.pytorch.SubMConv1d(2, 2, 3, bias=False)
_, *pairs = ops.get_indice_pairs(x.indices, 1, [4], layer.algo, [3], [1], [0], [1], [0], True)
sums = functional.indice_subm_conv(x.features, layer.weight, *pairs, 3, layer.algo)
torch.testing.assert_close(sums, layer(x).features)
assert pickle.loads(pickle.dumps(PrintTensorMeta)) is PrintTensorMeta
assert not hasattr(spconv, "absent") and not hasattr(spconv.pytorch, "absent") and spconv.__version__ == "2.3.8"
assert spconv.pytorch.conv.SubMConv1d is lanewise.torch.spconv.SubMConv1d and ops is sys.modules["spconv.pytorch.ops"]
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert output.splitlines() == ["True []", "True [2]", "none", "0.0"]


@pytest.mark.parametrize("ndim", [1, 2, 3, 4])
@pytest.mark.parametrize("max_voxels", [10, 5000])
def test_point_to_voxel(max_voxels, ndim):
    torch.manual_seed(0)
    points, grid = torch.randn(3000, 4) * 2, ([0.5, 1, 2, 0.7][:ndim], [-4, -3, -2, 0][:ndim] + [4, 5, 2, 3][:ndim])
    results = []
    for utils in (ours.utils, their_utils):
        generator = utils.PointToVoxel(*grid, 4, max_voxels, 5)
        *voxels, ids = generator.generate_voxel_with_id(points)
        gathered = utils.gather_features_by_pc_voxel_id(voxels[0][:, 0], ids, -7)
        results.append((voxels, ids, gathered, generator.grid_size, generator.vsize, generator.coors_range))
    assert_close(*results, rtol=0, atol=0)
