"""Each operator against the table, its registration, and what only PyTorch's functions do."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy_cases import OPERATORS, having, make, typed
from operator_table import graph_softmax
from torch.testing import assert_close
from torch_cases import (
    OPS,
    TOLERANCE,
    assert_consistent,
    assert_near,
    assert_right,
    call,
    called_by,
    operator_arguments,
    requiring_grad,
    tensors,
)

import lanewise as lw
import lanewise.torch as lt

GRID = [0.5, 0.5, 1.0], [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]
NAMES = having("torch")
# Tracing is slow, so it gets each operator's case with the most arrays, and those that take another way back.
TRACED = {OPERATORS[name].name: name for name in sorted(NAMES, key=lambda name: len(make(name, 0).arrays()))}
TRACED = {*TRACED.values(), "conv,kind=regular,step=bias,inverse=True", "scatter,step=mask"}
# Calls that only PyTorch takes: a case of the table, and its change.
VARIANTS = {
    "ger,broadcast": ("ger,with_a=True", lambda case: case.given(a=case.arguments["a"][0])),
    "graph_softmax": ("softmax,by=index,backward=False", partial(called_by, lt.graph_softmax)),
    "softmax,dim=-1": (
        "softmax,by=ptr,backward=False",
        partial(called_by, lambda src, ptr: lt.softmax(src.T, None, ptr, dim=-1).T),
    ),
}


def case_of(name, dtype="float32"):
    name, change = VARIANTS.get(name, (name, lambda case: case))
    return change(make(name, dtype=dtype))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(("name", "dtype"), [*typed(NAMES), *itertools.product(VARIANTS, TOLERANCE)])
def test_values_and_gradients(name, dtype):
    case = case_of(name, dtype)
    assert_right(case, tensors(case))
    assert_consistent(case)


@pytest.mark.parametrize("name", [*having("torch", "twice"), *VARIANTS])
def test_second_derivatives(name):
    """The gradient of the cubes' sum has a symmetric Jacobian, so its own gradient is its slope in that direction."""
    case = case_of(name)

    def first(moved):
        return moved.gradients(3 * case.main(moved.expected) ** 2)

    direction = {name: torch.randn(x.shape).double().numpy() for name, x in first(case).items()}
    inputs = requiring_grad(tensors(case), direction)
    leaves = [inputs[name] for name in direction]
    gradients = torch.autograd.grad(case.main(call(case, **inputs)).pow(3).sum(), leaves, create_graph=True)
    found = torch.autograd.grad(gradients, leaves, [torch.tensor(way).float() for way in direction.values()])
    for name, result in zip(direction, found, strict=True):
        assert_near(result, case.slope(lambda moved, name=name: first(moved)[name], direction), "float32")


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(OPS, OPERATORS[name].name)])
@pytest.mark.parametrize("rows", [0, 30])
def test_opcheck(name, rows):
    case = make(name, rows, OPERATORS[name].dtypes[0 if rows else -1])
    inputs = requiring_grad(tensors(case), case.differentiable)
    arguments = operator_arguments(case, inputs, wanted=(True, False, True))
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    if name in TRACED:
        checks.append("test_aot_dispatch_dynamic")
    results = torch.library.opcheck(getattr(OPS, case.operator.name).default, arguments, test_utils=checks)
    assert results == dict.fromkeys(checks, "SUCCESS")


@pytest.mark.parametrize("name", [*(name for name in NAMES if OPERATORS[name].torch == "function"), *VARIANTS])
def test_unreadable_tensors_are_refused_by_name(name):
    case = case_of(name)
    inputs = tensors(case)
    for argument, x in inputs.items():
        for bad, error, cause in [
            (x.double(), TypeError, "is torch.float64"),
            (x.to("meta"), ValueError, "is on meta"),
            (x.to_sparse(), TypeError, "has layout"),
            (x.numpy(), TypeError, "is a ndarray"),
        ]:
            with pytest.raises(error, match=f": {case.operator.renamed.get(argument, argument)} {cause}"):
                call(case, **inputs | {argument: bad})


def test_aggregation_samples_as_grid_sample_does():
    features, shapes, starts, location, weights = tensors(make("aggregation,backward=False")).values()
    location, expected = torch.rand_like(location), 0  # outside the map, grid_sample differs
    for camera, level in np.ndindex(*starts.shape):
        (height, width), start = shapes[camera, level].tolist(), int(starts[camera, level])
        image = features[:, start : start + height * width].unflatten(1, (height, width)).permute(0, 3, 1, 2)
        samples = F.grid_sample(image, location[:, :, :, camera] * 2 - 1, align_corners=False).permute(0, 2, 3, 1)
        weight = weights[:, :, :, camera, level]
        expected += (samples * weight.repeat_interleave(features.shape[-1] // weight.shape[-1], -1)).sum(2)
    assert_near(lt.deformable_aggregation(features, shapes, starts, location, weights), expected, "float32")


def test_indices_from_nonzero():
    coors = (torch.rand(4, 5, 6) < 0.5).nonzero()
    feats = torch.randn(len(coors), 3)
    assert_close(lt.dynamic_scatter(feats, coors), (feats, coors))
    assert_close(
        lt.graph_softmax(feats, coors[:, 1]),
        torch.tensor(graph_softmax.reference(feats.numpy(), coors[:, 1].numpy())).float(),
    )


def test_a_pending_negation_is_applied():
    values = torch.randn(4, dtype=torch.complex64).conj().imag
    assert values.is_neg()
    assert_close(lt.ger(values, values.abs()), values.outer(values.abs()))


def test_max_without_a_mask_still_has_a_gradient():
    feats = torch.tensor([[7.0], [7.0], [1.0]], requires_grad=True)
    OPS.reduce_groups(feats, torch.tensor([0]), torch.arange(3), "max", False)[0].sum().backward()
    assert feats.grad.flatten().tolist() == [1, 0, 0]


def test_no_point_in_range():
    feats = torch.randn(5, 4, requires_grad=True)
    out, coors = lt.DynamicScatter(*GRID, True)(feats, lt.Voxelization(*GRID, -1)(feats + 100))
    out.sum().backward()
    assert (out.shape, coors.shape) == ((0, 4), (0, 3))
    assert_close(feats.grad, torch.zeros(5, 4))


def test_voxelization_has_a_limit_for_each_mode():
    points, module = torch.randn(300, 4), lt.Voxelization(*GRID, 3, (5, 9))
    for training, limit in (True, 5), (False, 9):
        expected = lw.voxelize(points.numpy(), *GRID, 3, limit)
        assert_close(module.train(training)(points), tuple(map(torch.from_numpy, expected)))
    assert module.grid_size.tolist() == [4, 4, 2]


def test_im2col():
    grad = torch.randn(2, 3)
    expected = torch.zeros(2, 27, 3)
    expected[1, 14], expected[0, 12] = grad
    assert_close(lt.subm_conv_grad_im2col(torch.tensor([1, 0]), torch.tensor([14, 27 + 12]), grad, 3), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, i: lt.graph_softmax(x, i[:2]), r"index has shape \[2\]"),
        (lambda x, i: lt.softmax(x, i, num_nodes=2), r"index\[2\] is 2"),
        (lambda x, i: lt.softmax(x), "give one of index and ptr"),
        (lambda x, i: lt.softmax(x, i, dim=2), "dim is 2"),
        (lambda x, i: lt.ger(x[0], x[1], x), r"a has shape \[3, 4\]"),
        (lambda x, i: lt.dynamic_scatter(x, i[:2, None]), r"coors has shape \[2, 1\]"),
        (lambda x, i: lt.dynamic_scatter(x, i[:, None], "min"), "reduce is 'min'"),
        (lambda x, i: lt.voxelize(x[:, :2], *GRID, 5, 5), "points has 2 columns"),
        (lambda x, i: lt.patch("numpy"), "cannot patch 'numpy'"),
    ],
)
def test_bad_values_are_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(3, 4), torch.arange(3))


def test_autocast_keeps_locations_in_fp32():
    features, shapes, starts, location, weights = tensors(make("aggregation,backward=False")).values()
    for features_type, weights_type in (torch.float32, torch.bfloat16), (torch.bfloat16, torch.float16):
        maps, sides = features.to(features_type), weights.to(weights_type)
        with torch.autocast("cpu"):
            out = lt.deformable_aggregation(maps, shapes, starts, location, sides)
        assert torch.equal(out, lt.deformable_aggregation(maps, shapes, starts, location, sides.float()))
        assert out.dtype == features_type
