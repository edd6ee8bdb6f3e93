"""For any shapes, types and strides a function gives the table's result, and with one fault an error of ours."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from numpy_cases import OPERATORS, having
from properties import any_case, pick, seeded
from spconv_cases import densified, voxels
from torch_cases import LAYOUTS, TOLERANCE, assert_near, assert_right, call, called_by, requiring_grad, tensors

import lanewise.torch as lt
from lanewise.torch import spconv


def cases_of(operator):
    return [name for name in having("torch") if OPERATORS[name].name == operator]


def laid_out(draw, inputs):
    def one(x):
        if x.dtype.is_signed and not x.is_floating_point():
            x = x.to(pick(draw, [kind for kind in (torch.int64, torch.int32, torch.int8) if (x.to(kind) == x).all()]))
        return pick(draw, LAYOUTS.values())(x)

    return {name: one(x) for name, x in inputs.items()}


def assert_faults_are_refused(function, inputs, outside, as_lists, broadcast=None):
    """Each fault in turn. `outside` pairs names with indices out of range, and `as_lists` are also tried as lists."""
    faults = [(name, torch.tensor(array)) for name, array in outside]
    faults += [(name, inputs[name].tolist()) for name in as_lists]
    for name, x in inputs.items():
        faults.append((name, x.new_zeros(99, *[1] * 6)))  # too many axes, or else too many rows
        if name != broadcast:
            faults.append((name, x.new_zeros(())))
        if x.is_floating_point() or x.numel():  # an empty array holds nothing but integers
            faults.append((name, x.double() if x.is_floating_point() else x.float()))
    for name, wrong in faults:
        with pytest.raises((TypeError, ValueError), match=r"^\w+: \w+(\[.*\])? (is|has|holds) "):
            function(**inputs | {name: wrong})


EACH = dict.fromkeys(OPERATORS[name].name for name in having("torch"))


@pytest.mark.parametrize("operator", EACH)
@seeded(25)
@given(data=st.data())
def test_results_gradients_and_faults(operator, data):
    case = any_case(data.draw, cases_of(operator))
    inputs = laid_out(data.draw, tensors(case))
    assert_right(case, inputs, least=1)
    as_lists = inputs if case.operator.torch == "function" else ()  # or PyTorch's dispatcher refuses them
    assert_faults_are_refused(partial(call, case), inputs, case.outside(), as_lists, operator == "ger" and "a")


@seeded(40)
@given(data=st.data())
def test_softmax_along_any_axis(data):
    case = any_case(data.draw, cases_of("graph_softmax"))
    inputs = laid_out(data.draw, tensors(case))
    dim = data.draw(st.integers(-inputs["src"].ndim, inputs["src"].ndim - 1))
    layout = pick(data.draw, LAYOUTS.values())

    def along(src, **groups):
        return lt.softmax(layout(src.movedim(0, dim).contiguous()), **groups, dim=dim).movedim(dim, 0)

    assert_right(called_by(along, case), inputs, least=1)


@seeded(40)
@given(data=st.data())
def test_a_convolution_layer(data):
    draw, shape, widths = data.draw, [4, 5], [2, 1, 3, 8, 19]
    torch.manual_seed(seed := draw(st.integers(0, 99)))
    kind, stride = pick(draw, [(spconv.SubMConv2d, 1), (spconv.SparseConv2d, 1), (spconv.SparseConv2d, 2)])
    layer, dtype = kind(pick(draw, widths), pick(draw, widths), 3, stride, 1, bias=False), pick(draw, TOLERANCE)
    features, indices = voxels(draw(st.integers(0, 17)), layer.in_channels, shape, seed)
    floats = {"features": features.to(getattr(torch, dtype)), "weight": layer.weight.to(getattr(torch, dtype))}
    inputs = requiring_grad(laid_out(draw, floats | {"indices": indices}), floats)

    def ours(features, indices, weight):
        x = spconv.SparseConvTensor(features, indices, shape, 2)
        return torch.func.functional_call(layer, {"weight": weight}, x).dense()

    leaves = [inputs[name] for name in floats]
    wide = [x.detach().double().requires_grad_() for x in leaves]
    expected = F.conv2d(densified(wide[0], indices, shape), wide[1].movedim(-1, 1), None, stride, 1)
    if layer.subm:
        expected = expected * densified(torch.ones(len(indices), 1), indices, shape)
    out, grad = ours(**inputs), torch.randint(-2, 3, expected.shape)
    assert out.dtype == leaves[0].dtype
    found = out, *torch.autograd.grad(out, leaves, grad.to(out.dtype))
    for result, wanted in zip(found, (expected, *torch.autograd.grad(expected, wide, grad.double())), strict=True):
        assert_near(result, wanted.detach(), dtype, least=1)
    outside = [("indices", indices.long().fill_(value).numpy()) for value in (-1, 5, 2**32) if len(indices)]
    assert_faults_are_refused(ours, inputs, outside, ["features", "indices"])
