"""The drop-in's layers against dense PyTorch, spconv's quirks, and bad input."""

import math

import numpy as np
import pytest
import torch
from spconv_cases import SHAPE, Calls, densified, sparse, voxels
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from lanewise.torch import spconv


def scatter(x):
    return densified(x.features, x.indices, x.spatial_shape, x.batch_size)


def assert_same_with_gradients(ours, dense, leaves):
    expected = dense.movedim(1, -1)[tuple(ours.indices.long().T)]
    assert_close(ours.features, expected)
    grad = torch.randn_like(expected)
    actual = torch.autograd.grad(ours.features, leaves, grad, retain_graph=True)
    assert_close(actual, torch.autograd.grad(expected, leaves, grad), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "kernel", "stride", "padding", "dilation"),
    [
        ("SubMConv", 3, 1, 1, 1),
        ("SubMConv", 3, 1, 2, 2),
        ("SparseConv", 3, 2, 1, 1),
        ("SparseConv", 2, 1, 0, 2),
        ("SparseConv", 1, 2, 0, 1),
        ("SparseConvTranspose", 3, 2, 1, 1),
        ("SparseConvTranspose", 3, 2, 1, 2),
    ],
)
def test_convolution_equals_dense(ndim, kind, kernel, stride, padding, dilation):
    torch.manual_seed(0)
    x = sparse(3 ** (ndim + 1), shape=SHAPE[:ndim])
    layer = getattr(spconv, f"{kind}{ndim}d")(4, 5, kernel, stride, padding, dilation)
    leaves = (x.features.requires_grad_(), layer.weight, layer.bias)
    out = layer(x)

    def dense(grid, weight, bias):
        if not layer.transposed:
            return getattr(functional, f"conv{ndim}d")(grid, weight.movedim(-1, 1), bias, stride, padding, dilation)
        conv = getattr(functional, f"conv_transpose{ndim}d")
        full = conv(grid, weight.movedim(-1, 0), bias, stride, padding, dilation=dilation)
        return full[(..., *(slice((n - 1) * stride - 2 * padding + kernel) for n in x.spatial_shape))]

    reached = dense(scatter(x).abs(), torch.ones_like(layer.weight), None)[:, 0]
    assert out.spatial_shape == list(reached.shape[1:])
    assert torch.equal(out.indices, x.indices if layer.subm else reached.nonzero().int())
    assert_same_with_gradients(out, dense(scatter(x), layer.weight, layer.bias), leaves)


@pytest.mark.parametrize("transposed", [False, True])
def test_inverse_restores_the_rows(transposed):
    x = sparse()
    kind = spconv.SparseConvTranspose3d if transposed else spconv.SparseConv3d
    middle = kind(4, 6, 3, 2, 1, 2, indice_key="a")(x)
    layer = spconv.SparseInverseConv3d(6, 5, 3, "a")
    out = layer(middle)
    assert torch.equal(out.indices, x.indices)
    assert out.spatial_shape == list(SHAPE)
    if transposed:
        dense = functional.conv3d(
            functional.pad(scatter(middle), (0, 2) * 3), layer.weight.movedim(-1, 1), layer.bias, 2, 1, 2
        )
    else:
        weight = layer.weight.movedim(-1, 0)
        dense = functional.conv_transpose3d(scatter(middle), weight, layer.bias, 2, 1, (0, 1, 0), dilation=2)
    assert_same_with_gradients(out, dense, (middle.features, layer.weight, layer.bias))


def test_four_axes_of_which_one_is_flat_equal_three():
    x, three, four = sparse(), spconv.SubMConv3d(4, 5, 3), spconv.SubMConv4d(4, 5, (3, 3, 3, 1))
    four.load_state_dict({"weight": three.weight.unsqueeze(4), "bias": three.bias})
    flat = spconv.SparseConvTensor(x.features, functional.pad(x.indices, (0, 1)), (*SHAPE, 1), 2)
    assert_close(four(flat).features, three(x).features)


def test_pooling_equals_dense_and_stops_at_zero():
    x = sparse()
    x.features.requires_grad_()
    dense = functional.max_pool3d(scatter(x).relu(), 3, 2, 1)
    assert_same_with_gradients(spconv.SparseMaxPool3d(3, 2, 1)(x), dense, (x.features,))


def test_dense_is_contiguous_and_from_dense_undoes_it():
    x = sparse()
    x.features.requires_grad_()
    assert x.dense().is_contiguous()
    assert torch.equal(x.dense(), scatter(x))
    assert torch.equal(spconv.SparseConvTensor.from_dense(x.dense(False)).dense(), scatter(x))
    assert_same_with_gradients(x, x.dense(), (x.features,))


def one_voxel(*features):
    return spconv.SparseConvTensor(torch.tensor([features]), torch.tensor([[0, 1, 1, 1]]), np.array([3, 3, 3]), 1)


@pytest.mark.parametrize("kind", [spconv.SubMConv3d, spconv.SparseConv3d])
def test_a_kernel_of_one_reads_its_weight_untransposed(kind):
    layer = kind(2, 2, 1, bias=False)
    layer.weight.data = torch.arange(1.0, 5).view(2, 1, 1, 1, 2)
    assert layer(one_voxel(1.0, 0.0)).features.tolist() == [[1, 2]]


@pytest.mark.parametrize("training", [False, True])
def test_nan_on_unused_taps_does_not_show(training):
    model = spconv.SparseSequential(spconv.SubMConv3d(1, 1, 3), nn.ReLU()).train(training)
    model[0].weight.data.fill_(math.nan)[0, 1, 1, 1] = 3
    model[0].bias.data.fill_(5)
    assert model(one_voxel(2.0)).features.tolist() == [[11]]


def test_empty_mean_is_each_voxels_own():
    """spconv's CPU build carries one voxel's mean over into the next."""
    points = torch.tensor([[0.25], [2.5], [0.75], [9]])
    voxels, _, _, rows = spconv.utils.PointToVoxel([1], [0, 4], 1, 5, 3).generate_voxel_with_id(points, empty_mean=True)
    assert (voxels[..., 0].tolist(), rows.tolist()) == ([[0.25, 0.75, 0.5], [2.5] * 3], [0, 1, 0, -1])


@pytest.mark.parametrize("training", [False, True])
def test_an_empty_scan_goes_through_backward(training):
    means, cells, _ = spconv.utils.PointToVoxel([1] * 3, [0, 0, 0, 8, 8, 8], 4, 10, 1)(torch.full((5, 4), 99.0))
    features = means[:, 0].requires_grad_()
    first = spconv.SparseSequential(spconv.SubMConv3d(4, 8, 3), nn.BatchNorm1d(8), nn.ReLU())
    model = spconv.SparseSequential(first, spconv.SparseConv3d(8, 8, 3, 2, 1), spconv.ToDense()).train(training)
    x = spconv.SparseConvTensor(features, functional.pad(cells, (1, 0)), [8] * 3, 1)
    assert first(x).features.shape == (0, 8)
    out = model(x)
    assert torch.equal(out, torch.zeros(1, 8, 4, 4, 4))
    out.sum().backward()
    assert features.grad.shape == (0, 4)
    assert not any(parameter.grad.any() for parameter in model.parameters())


def test_strided_features_int64_indices_and_a_broadcast_gradient():
    wide, indices = voxels(channels=9)
    layer = spconv.SparseConv3d(4, 5, 3, 2)
    results = []
    for features, sites in ((wide[:, 1::2], indices.long().T.contiguous().T), (wide[:, 1::2].contiguous(), indices)):
        out = layer(spconv.SparseConvTensor(features.requires_grad_(), sites, SHAPE, torch.tensor(2))).features
        results.append((out, *torch.autograd.grad(out.sum(), (features, layer.weight))))
    assert_close(*results, rtol=0, atol=0)


def test_add_input_is_added():
    x, layer = sparse(), spconv.SubMConv3d(4, 4, 3)
    assert_close(layer(x, x).features, (layer(x) + x).features)


@pytest.mark.parametrize("key", [None, "a"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_shared_map_is_never_stale(key, mode):
    layer = spconv.SubMConv3d(4, 4, 3, indice_key=key)
    with mode():
        with Calls() as calls:
            x = layer(layer(sparse(300)))
        assert calls.submanifold_maps() == 1
        x.indices.data.copy_(voxels(300, seed=1)[1])
        fresh = spconv.SparseConvTensor(x.features, x.indices.clone(), SHAPE, 2)
        assert torch.equal(layer(x).features, layer(fresh).features)


def test_the_voxel_count_is_recorded_and_optional_in_a_checkpoint():
    layer = spconv.SparseConv3d(4, 4, 3, 2, record_voxel_count=True)
    layer.load_state_dict(spconv.SparseConv3d(4, 4, 3, 2).state_dict())
    most = len(layer(sparse()).indices)
    layer(sparse(3))
    assert layer.state_dict()["max_num_voxels_during_training"].tolist() == [most]


@pytest.mark.parametrize(("layout", "order"), [("RSCK", (1, 2, 3, 4, 0)), ("RSKC", (1, 2, 3, 0, 4))])
def test_older_layouts_convert(layout, order):
    model = spconv.SparseSequential(spconv.SubMConv3d(4, 5, (3, 1, 5)), nn.BatchNorm1d(5), spconv.SubMConv3d(5, 6, 1))
    new = model.state_dict()
    old = {**new, "0.weight": new["0.weight"].permute(order)}
    old["2.weight"] = new["2.weight"].reshape(new["2.weight"].permute(order).shape)
    assert_close(spconv.convert_state_dict(model, old, layout), dict(new))
    with pytest.raises(ValueError, match=r"0\.weight has shape"):
        spconv.convert_state_dict(model, new, layout)


def keyed(kind, kernel):
    return kind(4, 4, kernel, indice_key="a")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([keyed(spconv.SubMConv3d, 3), keyed(spconv.SubMConv3d, 5)], "taken by kernel_size"),
        ([keyed(spconv.SparseConv3d, 3), keyed(spconv.SparseConv3d, 3)], "only submanifold layers share"),
        ([keyed(spconv.SparseInverseConv3d, 3)], "names no layer"),
        ([keyed(spconv.SubMConv3d, 3), keyed(spconv.SparseInverseConv3d, 3)], "has no inverse"),
        ([keyed(spconv.SparseConv3d, 3), keyed(spconv.SparseInverseConv3d, 2)], "has kernel_size"),
        ([spconv.SubMConv3d(3, 4, 3)], "features has 4 channels"),
        ([spconv.SubMConv2d(4, 4, 3)], "must have 2 axes"),
        ([spconv.SparseConv3d(4, 4, (9, 1, 1), (2, 1, 1))], "axis 0"),
        ([spconv.SubMConv3d(4, 4, 3).double()], "weight is torch.float64"),
        ([spconv.SubMConv3d(4, 4, 3, device="meta")], "weight is on meta"),
    ],
)
def test_a_bad_model_is_refused(layers, message):
    with pytest.raises((ValueError, TypeError), match=message):
        spconv.SparseSequential(*layers)(sparse())


def test_a_bad_tensor_is_refused():
    features, indices = voxels()
    wrapped = indices.long()
    wrapped[5, 1] = 2**32 + 1
    for arguments, message in (
        ((features.double(), indices), "features is torch.float64"),
        ((features, indices[:, :3]), "indices has shape"),
        ((features[1:], indices), "features has shape"),
        ((features, indices.float()), "indices is float32"),
        ((features, wrapped), "4294967297"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            spconv.SubMConv3d(4, 4, 3)(spconv.SparseConvTensor(*arguments, SHAPE, 2))
