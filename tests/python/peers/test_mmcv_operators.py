"""The stand-ins of patch("mmcv") against `cuda_kernels`, through mmcv's own wrappers."""

# Each closure is called in the turn of the loop that makes it.
# ruff: noqa: B023

import inspect
import itertools
from functools import partial
from math import nan
from types import SimpleNamespace
from unittest import mock

import cuda_kernels as plain
import mmcv.ops
import pytest
import stand_in_checks
import torch
from mmcv import _ext
from mmcv.ops.sparse_conv import SparseConvolution
from stand_in_checks import (
    BATCHES,
    Checks,
    assert_same_function,
    assert_values,
    batched,
    entry_points_of,
    from_above,
    ints,
    pairwise,
    refused,
    some_boxes,
)
from torch.testing import assert_close

import lanewise.torch as lt
from lanewise.torch._imports import _finder
from lanewise.torch.compat import mmcv_voxels

BUILT = SimpleNamespace(**vars(_ext))


def check_knn(ops):
    for b, n, m in BATCHES:
        points, queries, each = batched(b, n, m)
        want = [[row for _, row in plain.nearest(cloud, query, 5, (1e10, 0))] for query, cloud, _ in each]
        assert_values(ops.knn(5, points, queries).transpose(1, 2), want, (b, m, 5))


def check_farthest_by_distances(ops):
    for b, n, m in BATCHES:
        distances = torch.randint(20, (b, n, n)).float()
        want = [plain.farthest(each, m) for each in distances.tolist()]
        assert_values(ops.furthest_point_sample_with_dist(distances, m), want, (b, m))


def check_box_iou_rotated(ops):
    a, b = from_above(some_boxes(9)), from_above(some_boxes(9))
    for mode, measure in ("iou", plain.iou), ("iof", plain.share_of_first):
        for count in 4, 0:
            assert_values(ops.box_iou_rotated(a, b[:count], mode), pairwise(measure, a, b[:count]), (15, count))
        assert_values(ops.box_iou_rotated(a, b, mode, True), list(map(measure, a.tolist(), b.tolist())), (15,))


def check_nms_rotated(ops):
    """Its kernels, for a GPU and for a CPU, pass over the labels."""
    boxes, scores = from_above(some_boxes(30)), torch.rand(36)
    for labels in None, torch.arange(36) % 3:
        assert ops.nms_rotated(boxes, scores, 0.2, labels)[1].tolist() == plain.suppress(boxes.tolist(), scores, 0.2)


def check_nms(ops):
    low, size, scores = torch.rand(40, 2) * 9, torch.rand(40, 2) * 5, torch.rand(40)
    for offset in 0, 1:
        want = plain.suppress(torch.cat([low + size / 2, size + offset, low[:, :1] * 0], 1).tolist(), scores, 0.2)
        assert ops.nms(torch.cat([low, low + size], 1), scores, 0.2, offset)[1].tolist() == want


def check_deformable_convolution(ops):
    """Against mmcv's own kernels for a CPU. A layer starts at whole offsets, where the slope has two sides."""
    x, weight, grad = torch.randn(2, 6, 5, 7), torch.randn(4, 3, 3, 2), torch.randn(2, 4, 3, 9)
    drawn = torch.randn(2, 36, 3, 9) * 2
    for offset in drawn, drawn.round():
        results = []
        for extension in _ext, BUILT:
            with mock.patch("mmcv.ops.deform_conv.ext_module", extension):
                leaves = [each.clone().requires_grad_() for each in (x, offset, weight)]
                out = ops.deform_conv2d(*leaves, (2, 1), (1, 2), (1, 2), 2, 3)
                results.append((out, *torch.autograd.grad(out, leaves, grad)))
        assert_close(*results)
    refused("offset has shape", ops.deform_conv2d, x, drawn, weight, 1, 0, 1, 2, 3)


def check_deformable_attention(ops):
    """Against mmcv's own loop over `grid_sample`. The step does not divide this batch."""
    module, shapes, starts = ops.multi_scale_deform_attn, torch.tensor([[2, 3], [1, 2]]), torch.tensor([0, 6])
    assert_same_function(
        lambda x, *rest: module.MultiScaleDeformableAttnFunction.apply(x, shapes, starts, *rest, 64),
        lambda x, *rest: inspect.unwrap(module.multi_scale_deformable_attn_pytorch)(x, shapes, *rest),
        torch.randn(65, 8, 2, 4),
        torch.rand(65, 3, 2, 2, 3, 2) * 1.4 - 0.2,
        torch.rand(65, 3, 2, 2, 3),
    )


def check_versions(ops):
    assert ops.get_compiler_version() == ops.get_compiling_cuda_version() == "n/a"


def check_focal_loss(ops):
    def loss(x):
        p, is_class = x.double().sigmoid(), target[:, None] == torch.arange(4)
        out = torch.where(is_class, -0.3 * (1 - p) ** gamma * p.log(), -0.7 * p**gamma * (1 - p).log())
        return (out if weight is None else out * weight[target, None]).float()

    # Class 4 is the background, which has no weight.
    for gamma, (weight, classes), n in itertools.product([0, 1.5, 2], [(None, 5), (torch.rand(4), 4)], [30, 0]):
        target = torch.randint(classes, (n,))
        scores = torch.rand(n, 4) * 8 - 4
        assert_same_function(lambda x: ops.sigmoid_focal_loss(x, target, gamma, 0.3, weight, "none"), loss, scores)
    # The logarithm stops at that of the least normal float.
    sure = torch.tensor([[-200.0, 200, -200], [200, -200, -200]], requires_grad=True)
    out = ops.sigmoid_focal_loss(sure, torch.tensor([0, 0]), 2, 0.25, None, "none")
    assert_values(out, [[0.25 * 87.33654, 0.75 * 87.33654, 0], [0, 0, 0]], (2, 3))
    assert_values(torch.autograd.grad(out.sum(), sure)[0], [[-0.25, 0.75, 0], [0, 0, 0]], (2, 3))
    refused(r"target\[1\] is 3", ops.sigmoid_focal_loss, sure, torch.tensor([0, 3]), 2, 0.25, torch.ones(3))


# The input's shape, then kernel, stride, padding, dilation and kind.
LAYERS = [
    ([4, 5, 6], [3, 3, 3], [1, 1, 1], [0, 0, 0], [1, 1, 1], "subm"),
    ([4, 5, 6], [1, 3, 5], [2, 2, 2], [1, 1, 1], [1, 1, 1], "subm"),
    ([4, 5, 6], [3, 3, 2], [2, 1, 3], [1, 0, 1], [1, 2, 1], "conv"),
    ([4, 5, 3], [3, 2, 2], [2, 1, 3], [1, 0, 0], [1, 1, 1], "transposed"),
    ([6, 7], [3, 2], [2, 2], [1, 0], [1, 1], "conv"),
    ([3, 3, 4, 3], [2, 1, 3, 2], [1, 1, 2, 1], [0, 0, 1, 1], [1, 1, 1, 1], "conv"),
]


def _sites(shape, count):
    every = torch.ones(2, *shape).nonzero().int()
    return every[torch.randperm(len(every))[:count]]


def _convolved(pairs, rows, features, weight):
    taps, inputs, outputs = ints(pairs).view(-1, 3).T
    products = (features[inputs, None] @ weight.flatten(0, -3)[taps])[:, 0]
    return features.new_zeros(rows, weight.shape[-1]).index_add(0, outputs, products)


def _assert_layer(layer, x, sites, pairs):
    def ours(features, weight):
        x.features = features
        out = torch.func.functional_call(layer, {"weight": weight}, (x,))
        assert_values(out.indices, sites, (len(sites), x.indices.shape[1]))
        return out.features

    features = torch.randn(len(x.indices), 2)
    assert_same_function(ours, partial(_convolved, pairs, len(sites)), features, layer.weight.detach())


def check_sparse_convolution(ops):
    for (shape, kernel, *window, kind), count in itertools.product(LAYERS, [40, 0]):
        make = partial(SparseConvolution, len(shape), 2, 2, bias=False, indice_key="key")
        layer = make(kernel, *window, subm=kind == "subm", transposed=kind == "transposed")
        x = ops.SparseConvTensor(torch.ones(count, 2), _sites(shape, count), shape, 2)
        out = layer(x)
        sites, pairs = plain.sparse_pairs(x.indices.tolist(), out.spatial_shape, kernel, *window, kind)
        _assert_layer(layer, x, sites, pairs)
        # Another kernel under the same key takes the same pairs, and its own first taps. Cylinder3D relies on it.
        for other in kernel[::-1], [size + 1 for size in kernel]:
            _assert_layer(make(other, *window, subm=kind == "subm"), x, sites, pairs)
        if kind != "subm":
            _assert_layer(make(kernel, inverse=True), out, x.indices.tolist(), [(tap, o, i) for tap, i, o in pairs])
        # The wrapper of this one fails by itself for float32.
        features, weight, bias = torch.randn(count, 2), layer.weight.detach(), torch.randn(2)
        fused = _ext.fused_indice_conv_forward(features, weight, bias, *x.indice_dict["key"][2:4], len(sites), 0, 0)
        assert_close(fused, _convolved(pairs, len(sites), features, weight) + bias)
    x = ops.SparseConvTensor(torch.ones(1, 2), ints([[0, 1, 1, 1]]), [4, 4, 4], 1)
    ops.SubMConv3d(2, 2, 3, indice_key="key")(x)
    refused("filters has 9 taps", ops.SubMConv3d(2, 2, (1, 3, 3), indice_key="key"), x)
    refused("must be odd", ops.SubMConv3d(2, 2, 2), x)
    with pytest.raises(NotImplementedError, match="dilated"):
        ops.SubMConv3d(2, 2, 3, dilation=2)(x)
    x.indices[0, 3] = 4
    refused("indices", ops.SubMConv3d(2, 2, 3), x)


def check_sparse_max_pool(ops):
    """A maximum starts at 0 and passes over NaN. Each input that equals it gets the whole gradient."""
    shape, *window, kind = LAYERS[2]
    features = torch.tensor([-1, 0, 1, 2, nan])[torch.randint(5, (90, 2))].requires_grad_()
    x = ops.SparseConvTensor(features, _sites(shape, 90), shape, 2)
    out = ops.SparseMaxPool3d(*window)(x)
    sites, pairs = plain.sparse_pairs(x.indices.tolist(), out.spatial_shape, *window, kind)
    want, grad_out, grad = torch.zeros(len(sites), 2), torch.randn(len(sites), 2), torch.zeros(90, 2)
    for _, i, o in pairs:
        want[o] = features[i].detach().where(features[i] > want[o], want[o])
    for _, i, o in pairs:
        grad[i] += grad_out[o] * (features[i] == want[o])
    assert_close((out.indices, out.features), (ints(sites), want))
    assert_close(torch.autograd.grad(out.features, features, grad_out)[0], grad)


CHECKS = Checks(vars(stand_in_checks), globals())


@pytest.fixture(scope="module")
def lite():
    """What stands in for the whole compiled module."""
    lt.patch("mmcv")
    return _finder.stand_ins[".mmcv._ext"].make("mmcv._ext")


@pytest.fixture
def served(lite, monkeypatch):
    """The operators and their entry points, with those that only mmcv-lite needs. Voxels have tests of their own."""
    names = set(entry_points_of(lite)) - set(mmcv_voxels.ENTRY_POINTS)
    for name in names:
        if inspect.isbuiltin(getattr(_ext, name)):
            monkeypatch.setattr(_ext, name, getattr(lite, name))
    masks = [(mmcv.ops.points_in_boxes_all, 0), (mmcv.ops.points_in_boxes_cpu, 0)]
    ops = SimpleNamespace(**vars(mmcv.ops), margin=0, z_at_bottom=True, inner_radii=(0, 0.5), masks=masks)
    return ops, [(_ext, name) for name in names]


@pytest.mark.parametrize("name", CHECKS)
def test_stand_in(name, served):
    assert CHECKS.run(name, *served)


def test_every_entry_point_is_checked(served):
    assert CHECKS.unchecked(*served) == []


def test_an_entry_point_that_is_lacking_names_itself(lite):
    with pytest.raises(NotImplementedError, match=r"mmcv\._ext\.roi_align_forward"):
        lite.roi_align_forward(torch.ones(1))
