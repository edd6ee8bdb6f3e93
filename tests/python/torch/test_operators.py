"""Each operator against plain PyTorch, and its registration."""

import plain
import pytest
import torch
from torch.testing import assert_close

import lanewise as lw
import lanewise.torch as lt

ops = torch.ops.lanewise
GRID = [0.5, 0.5, 1.0], [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]
LEVELS = (6, 8), (3, 4)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def aggregation_inputs():
    shapes = torch.tensor([LEVELS, LEVELS])
    sizes = shapes.prod(-1).flatten()
    # Away from the border, where grid_sample differs, and from pixel centres, where the gradient jumps.
    location = (torch.randint(2, 14, (2, 5, 3, 2, 2)) + 0.5) / 16
    location[..., 1] = location[..., 1].where(location[..., 1] != 0.5, 0.4)
    starts = (sizes.cumsum(0) - sizes).view(2, 2)
    return torch.randn(2, int(sizes.sum()), 8), shapes, starts, location, torch.rand(2, 5, 3, 2, 2, 4)


def scatter_case(reduce):
    return (
        lambda feats, coors: lt.dynamic_scatter(feats, coors, reduce)[0],
        lambda feats, coors: plain.scatter(feats, coors, reduce)[0],
        lambda: (torch.randn(40, 11), torch.randint(-1, 3, (40, 3))),
    )


# Ours, the reference, and their inputs.
CASES = {
    "ger": (
        lambda x, y, a: lt.ger(x, y, a, 0.5),
        lambda x, y, a: torch.addr(a, x, y, alpha=0.5),
        lambda: (torch.randn(5), torch.randn(9), torch.randn(5, 9)),
    ),
    "ger_broadcast": (
        lt.ger,
        lambda x, y, a: a + x.outer(y),
        lambda: (torch.randn(5), torch.randn(9), torch.randn(9)),
    ),
    "outer": (lt.ger, torch.outer, lambda: (torch.randn(5), torch.randn(9))),
    "softmax": (lt.graph_softmax, plain.softmax, lambda: (torch.randn(30, 8), torch.randint(7, (30,)))),
    "softmax_ptr": (
        lambda src, ptr: lt.softmax(src, None, ptr, dim=-1),
        lambda src, ptr: plain.softmax(src.t(), torch.repeat_interleave(ptr.diff())).t(),
        lambda: (torch.randn(3, 9), torch.tensor([0, 4, 4, 9])),
    ),
    "aggregation": (lt.deformable_aggregation, plain.aggregation, aggregation_inputs),
    **{f"scatter_{reduce}": scatter_case(reduce) for reduce in ("max", "sum", "mean")},
}
each_case = pytest.mark.parametrize("case", CASES)


def leaves(inputs, dtype=torch.float32):
    return [x.detach().to(dtype).requires_grad_() if x.is_floating_point() else x for x in inputs]


def with_gradients(function, inputs, grad=None):
    out = function(*inputs)
    wanted = [x for x in inputs if x.requires_grad]
    return out, *torch.autograd.grad(out.sum() if grad is None else out, wanted, grad)


@each_case
@pytest.mark.parametrize("dtype", plain.TOLERANCE, ids=str)
def test_values_and_gradients(case, dtype):
    ours, reference, make = CASES[case]
    inputs = leaves(make(), dtype)
    grad = torch.randn_like(ours(*inputs))
    expected = with_gradients(reference, leaves(inputs, torch.float64), grad.double())
    for result, wanted in zip(with_gradients(ours, inputs, grad), expected, strict=True):
        assert result.dtype == dtype
        assert_close(result.double(), wanted, rtol=0, atol=plain.TOLERANCE[dtype] * wanted.abs().max().item())


@each_case
def test_sliced_inputs_and_a_stride_0_gradient(case):
    ours, _, make = CASES[case]
    inputs = make()
    slices = leaves(torch.cat([x, x], -1)[..., : x.shape[-1]] for x in inputs)
    dense = leaves(x if x.is_floating_point() else x.int() for x in inputs)
    expected = with_gradients(ours, dense, torch.ones_like(ours(*dense)))
    assert_close(with_gradients(ours, slices), expected)


@each_case
def test_one_gradient_alone(case):
    ours, _, make = CASES[case]
    inputs = make()
    places = [place for place, x in enumerate(inputs) if x.is_floating_point()]
    for place, expected in zip(places, with_gradients(ours, leaves(inputs))[1:], strict=True):
        one = [x.clone().requires_grad_(i == place) for i, x in enumerate(inputs)]
        assert_close(with_gradients(ours, one)[1], expected)


@each_case
def test_results_may_be_changed_in_place(case):
    ours, _, make = CASES[case]
    inputs = leaves(make(), torch.bfloat16)
    assert_close(ours(*inputs).relu_(), ours(*inputs).relu())


@pytest.mark.parametrize("case", ["softmax", "softmax_ptr", "ger"])
def test_second_derivatives(case):
    ours, reference, make = CASES[case]

    def penalty(function):
        def squared_gradient(*inputs):
            return torch.autograd.grad(function(*inputs).pow(3).sum(), inputs[0], create_graph=True)[0].square()

        return squared_gradient

    inputs = leaves(make())
    assert_close(
        with_gradients(penalty(ours), inputs), with_gradients(penalty(reference), inputs), rtol=1e-4, atol=1e-5
    )


def test_indices_from_nonzero():
    coors = (torch.rand(4, 5, 6) < 0.5).nonzero()
    feats = torch.randn(len(coors), 3)
    assert_close(lt.dynamic_scatter(feats, coors), (feats, coors))
    assert_close(lt.graph_softmax(feats, coors[:, 1]), plain.softmax(feats, coors[:, 1]))


def test_a_pending_negation_is_applied():
    values = torch.randn(4, dtype=torch.complex64).conj().imag
    assert values.is_neg()
    assert_close(lt.ger(values, values.abs()), values.outer(values.abs()))


def test_max_without_a_mask_still_has_a_gradient():
    feats = torch.tensor([[7.0], [7.0], [1.0]], requires_grad=True)
    ops.reduce_groups(feats, torch.tensor([0]), torch.arange(3), "max", False)[0].sum().backward()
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


def operator_arguments(rows, dtype):
    """Those with a gradient formula get inputs that need one."""
    values, index = torch.randn(rows, 11).to(dtype), torch.randint(4, (rows,))
    leaf, coors = values.clone().requires_grad_(), torch.randint(-1, 3, (rows, 3))
    groups = lt.group_points(coors)[:2]
    reduced, mask = ops.reduce_groups(values, *groups, "max", True)
    maps = leaves(aggregation_inputs(), dtype)
    grad = torch.randn(2, 5, 8).to(dtype)
    return {
        "ger": (*leaves([values[:, 0], torch.randn(11)], dtype), leaf, 0.5),
        "graph_softmax": (leaf, index, None, 4),
        "graph_softmax_backward": (leaf, torch.rand(rows, 11).to(dtype), None, torch.tensor([0, rows])),
        "group_points": (coors,),
        "reduce_groups": (leaf, *groups, "max", True),
        "reduce_groups_backward": (reduced, *groups, "max", mask),
        "deformable_aggregation": tuple(maps),
        "deformable_aggregation_backward": (grad, *(x.detach() for x in maps), [True, False, True]),
        "subm_conv_grad_im2col": (torch.arange(rows), torch.arange(rows) * 3, values, [3, 1, 1]),
        "dynamic_voxelize": (values, *GRID),
        "voxelize": (values, *GRID, 3, 20, False),
    }


@pytest.mark.parametrize("name", operator_arguments(0, torch.float32))
@pytest.mark.parametrize(("rows", "dtype"), [(30, torch.float32), (0, torch.bfloat16)], ids=str)
def test_opcheck(name, rows, dtype):
    results = torch.library.opcheck(getattr(ops, name).default, operator_arguments(rows, dtype)[name])
    assert set(results.values()) == {"SUCCESS"}


@each_case
def test_unreadable_tensors_are_refused_by_name(case):
    ours, _, make = CASES[case]
    first, *rest = make()
    for bad, error, cause in [
        (first.double(), TypeError, "is torch.float64"),
        (first.to("meta"), ValueError, "is on meta"),
        (first.to_sparse(), TypeError, "has layout"),
        (first.numpy(), TypeError, "is a ndarray"),
    ]:
        with pytest.raises(error, match=f": (x|src|mc_ms_feat|feats) {cause}"):
            ours(bad, *rest)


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
    features, shapes, starts, location, weights = aggregation_inputs()
    location += 1e-3
    for features_type, weights_type in (torch.float32, torch.bfloat16), (torch.bfloat16, torch.float16):
        maps, sides = features.to(features_type), weights.to(weights_type)
        with torch.autocast("cpu"):
            out = lt.deformable_aggregation(maps, shapes, starts, location, sides)
        assert torch.equal(out, lt.deformable_aggregation(maps, shapes, starts, location, sides.float()))
        assert out.dtype == features_type
