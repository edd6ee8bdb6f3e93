"""For any shapes, types and strides a function gives plain PyTorch's result, and with one fault an error of ours."""

import gc
import sys
from dataclasses import dataclass, field

import plain
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from properties import seeded
from spconv_cases import sparse
from torch.testing import assert_close

import lanewise.torch as lt
from lanewise.torch import spconv

COUNTS = st.sampled_from([3, 1, 0, 2, 9, 17])
WIDTHS = st.sampled_from([2, 1, 3, 8, 19])
GRID = [0.5, 0.5, 1.0], [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]
SHAPE = [4, 5]
LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "every other": lambda x: torch.stack([x, x], -1)[..., 1],
    "columns": lambda x: torch.cat([x, x], -1)[..., x.shape[-1] :],
}


@dataclass
class Case:
    """Both functions take the inputs, and return a tensor or a tuple that starts with one."""

    ours: object
    plain: object
    inputs: list
    # For the place of an index array, a value that it may not hold.
    outside: dict = field(default_factory=dict)
    has_gradient: bool = True


def ger(draw):
    rows, columns = draw(COUNTS), draw(COUNTS)
    inputs = [torch.randn(rows), torch.randn(columns), torch.randn(rows, columns)]
    return Case(lambda x, y, a: lt.ger(x, y, a, -0.5), lambda x, y, a: a - 0.5 * x.outer(y), inputs)


def softmax(draw):
    shape = draw(st.lists(COUNTS, min_size=1, max_size=3))
    dim, by_ptr = draw(st.integers(-len(shape), len(shape) - 1)), draw(st.booleans())
    index = torch.randint(4, (shape[dim],))
    ptr = torch.searchsorted(index.sort().values, torch.arange(5))

    def expected(src, groups):
        nodes = torch.repeat_interleave(groups.long().diff()) if by_ptr else groups
        return plain.softmax(src.movedim(dim, 0), nodes).movedim(0, dim)

    return Case(
        lambda src, groups: lt.softmax(src, **{"ptr" if by_ptr else "index": groups}, num_nodes=4, dim=dim),
        expected,
        [torch.randn(shape), ptr if by_ptr else index],
        {1: draw(st.sampled_from([-1, 99]))},
    )


def scatter(draw):
    rows, reduce = draw(COUNTS), draw(st.sampled_from(["max", "sum", "mean"]))
    return Case(
        lambda *inputs: lt.dynamic_scatter(*inputs, reduce),
        lambda *inputs: plain.scatter(*inputs, reduce),
        [torch.randn(rows, draw(WIDTHS)), torch.randint(-1, 2, (rows, draw(st.integers(1, 4))))],
        {1: 2**32 + 1},
    )


def aggregation(draw):
    groups, samples = draw(st.integers(1, 3)), (draw(st.integers(1, 2)), draw(COUNTS), draw(st.integers(0, 2)), 1)
    # Odd sixteenths are exact in every type, and on these maps miss the pixel centres, where the gradient jumps.
    location = (2 * torch.randint(8, (*samples, 2)) + 1) / 16
    features = torch.randn(samples[0], 10, groups * draw(WIDTHS))
    maps = torch.tensor([[[2, 4], [1, 2]]]), torch.tensor([[0, 8]])
    inputs = [features, *maps, location, torch.rand(*samples, 2, groups)]
    return Case(lt.deformable_aggregation, plain.aggregation, inputs, {1: 99, 2: draw(st.sampled_from([-1, 9]))})


def voxelize(draw):
    def cells(points):
        found = ((points[:, :3].float() + 1) / torch.tensor(GRID[0])).floor()
        return found.where(((found >= 0) & (found < torch.tensor([4, 4, 2]))).all(1, keepdim=True), -1).flip(1).int()

    points = torch.randn(draw(COUNTS), 2 + draw(WIDTHS))
    return Case(lambda points: lt.dynamic_voxelize(points, *GRID), cells, [points], has_gradient=False)


def convolution(draw):
    sites = torch.ones(2, *SHAPE).nonzero()[torch.randperm(40)[: draw(COUNTS)]]
    kind, stride = draw(st.sampled_from([(spconv.SubMConv2d, 1), (spconv.SparseConv2d, 1), (spconv.SparseConv2d, 2)]))
    layer = kind(draw(WIDTHS), draw(WIDTHS), 3, stride, 1, bias=False)

    def ours(features, indices, weight):
        return torch.func.functional_call(
            layer, {"weight": weight}, spconv.SparseConvTensor(features, indices, SHAPE, 2)
        )

    def expected(features, indices, weight):
        out = F.conv2d(plain.to_dense(features, indices, SHAPE, 2), weight.movedim(-1, 1), None, stride, 1)
        return out * plain.to_dense(torch.ones(len(indices), 1), indices, SHAPE, 2) if layer.subm else out

    inputs = [torch.randn(len(sites), layer.in_channels), sites, layer.weight.detach()]
    return Case(lambda *inputs: ours(*inputs).dense(), expected, inputs, {1: draw(st.sampled_from([-1, 5, 2**32]))})


each_function = pytest.mark.parametrize("make", [ger, softmax, scatter, aggregation, voxelize, convolution])


def drawn(make, draw):
    torch.manual_seed(draw(st.integers(0, 99)))
    case, dtype = make(draw), draw(st.sampled_from(list(plain.TOLERANCE)))
    for place, x in enumerate(case.inputs):
        x = x.to(dtype if x.is_floating_point() else draw(st.sampled_from([torch.int64, torch.int32, torch.int8])))
        case.inputs[place] = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](x)
    return case, dtype


def results(function, inputs, has_gradient):
    inputs = [x.detach().requires_grad_(has_gradient and x.is_floating_point()) for x in inputs]
    outputs = function(*inputs)
    out, *rest = outputs if isinstance(outputs, tuple) else [outputs]
    if not has_gradient:
        return [out, *rest]
    grad = (torch.arange(out.numel()) % 5 - 2).view(out.shape).to(out.dtype)
    return [out, *rest, *torch.autograd.grad(out, [x for x in inputs if x.requires_grad], grad)]


@each_function
@seeded(40)
@given(data=st.data())
def test_results_and_gradients(make, data):
    case, dtype = drawn(make, data.draw)
    wide = [x.double() if x.is_floating_point() else x for x in case.inputs]
    expected = results(case.plain, wide, case.has_gradient)
    for result, wanted in zip(results(case.ours, case.inputs, case.has_gradient), expected, strict=True):
        if wanted.is_floating_point():
            scale = max([1, *wanted.abs().flatten().tolist()])
            assert_close(result, wanted.to(dtype), rtol=0, atol=plain.TOLERANCE[dtype] * scale)
        else:
            assert_close(result, wanted)


@each_function
@seeded(40)
@given(data=st.data())
def test_one_fault(make, data):
    case, _ = drawn(make, data.draw)
    place = data.draw(st.integers(0, len(case.inputs) - 1))
    x = case.inputs[place]
    faults = {
        "type": lambda: x.double() if x.is_floating_point() else x.float(),
        "no axes": lambda: x.new_zeros(()),
        "axes": lambda: x.new_zeros([4] * 7),
        "list": x.tolist,
    }
    if place in case.outside and x.numel():
        faults["value"] = lambda: torch.full(x.shape, case.outside[place])
    if not x.is_floating_point() and not x.numel():
        del faults["type"]  # an empty array holds nothing but integers
    if make is ger and place == 2:
        del faults["no axes"]  # it is broadcast
    if make is convolution and place == 2:
        del faults["list"]  # PyTorch refuses it as a parameter
    case.inputs[place] = faults[data.draw(st.sampled_from(list(faults)))]()
    with pytest.raises((TypeError, ValueError), match=r"^\w+: \w+(\[.*\])? (is|has|holds) "):
        case.ours(*case.inputs)


def test_ten_thousand_calls_keep_nothing():
    """Each round is ten operator calls, half of them backward. All that a call allocates belongs to a Python object."""
    x, layer, index = sparse(4), spconv.SubMConv3d(4, 4, 3), torch.tensor([0, 1, 1, 0])

    def objects_after(rounds):
        for _ in range(rounds):
            out = layer(spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2))
            scores = lt.softmax(out.features, index)
            (out.dense().sum() + lt.dynamic_scatter(scores, x.indices)[0].sum()).backward()
        gc.collect()
        return sys.getallocatedblocks()

    before = objects_after(50)
    assert objects_after(1000) - before < 500
