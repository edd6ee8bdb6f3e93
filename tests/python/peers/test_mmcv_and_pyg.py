"""The drop-ins and patch() against the real mmcv and PyTorch Geometric."""

import inspect
import io
import pickle
from math import inf, nan

import mmcv.ops
import pytest
import torch
import torch_geometric
from mmcv import _ext
from profiled import operators_run
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch_geometric.nn import GATConv, SoftmaxAggregation, TransformerConv

import lanewise.torch as lt

GRID = [0.05, 0.05, 0.1], [0, -2, -1, 3, 2, 1]


@pytest.fixture(autouse=True)
def patch():
    lt.patch("mmcv", "torch_geometric")
    torch.manual_seed(0)


def with_gradient(function, values, *rest, **options):
    values = values.clone().requires_grad_()
    out = function(values, *rest, **options)
    grad = torch.arange(out.numel()).sin().view(out.shape).to(out.dtype)
    return out, torch.autograd.grad(out, values, grad)[0]


@pytest.mark.parametrize(("shape", "dim"), [((50,), 0), ((50, 8), 0), ((2, 50, 3), 1), ((2, 3, 50), -1)])
@pytest.mark.parametrize("by_ptr", [False, True])
def test_softmax(shape, dim, by_ptr):
    groups = {"index": torch.randint(9, (50,)), "ptr": torch.tensor([0, 7, 7, 30, 50]) if by_ptr else None}
    src, original = torch.randn(shape), inspect.unwrap(torch_geometric.utils.softmax)
    assert_close(with_gradient(lt.softmax, src, dim=dim, **groups), with_gradient(original, src, dim=dim, **groups))


INDEX, PTR = torch.tensor([0, 0, 1, 1, 1]), torch.tensor([0, 2, 5])


def assert_as_unpatched(use):
    """`use` takes a softmax and scores [5, 2]."""
    patched, src = torch_geometric.utils.softmax, torch.randn(5, 2)
    results = []
    for softmax in patched, inspect.unwrap(patched):
        torch.manual_seed(0)
        results.append(use(softmax, src.clone()))
    assert_close(*results, equal_nan=True)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_group_of_minus_infinity_by_ptr_is_zero(compiled):
    softmax = torch_geometric.utils.softmax
    if compiled:
        softmax = torch.compile(softmax, backend="aot_eager", fullgraph=True)
    out, grad = with_gradient(softmax, torch.tensor([-inf, -inf, 3]), ptr=torch.tensor([0, 2, 3]))
    assert (out.tolist(), grad.tolist()) == ([0, 0, 1], [0, 0, 0])


@pytest.mark.parametrize("group", [(-inf, -inf), (-inf, 1), (inf, 1), (nan, -inf)])
@pytest.mark.parametrize("groups", [{"index": INDEX}, {"ptr": PTR}], ids=["index", "ptr"])
@pytest.mark.parametrize("torch_scatter", [False, True])
def test_scores_that_are_not_finite(group, groups, torch_scatter, monkeypatch):
    monkeypatch.setattr(torch_geometric.typing, "WITH_TORCH_SCATTER", torch_scatter)

    def use(softmax, src):
        src[:2, 0] = torch.tensor(group)
        return with_gradient(softmax, src, **groups)

    assert_as_unpatched(use)


def dual(softmax, src):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(softmax(forward_ad.make_dual(src, src.cos()), INDEX)))


def traced(softmax, src):
    """The file must load where lanewise is absent."""
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(lambda x, i: softmax(x, i, num_nodes=x.size(0)), (src, INDEX)), file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    return loaded(src.repeat(2, 1), torch.arange(10) // 2 * 2), "lanewise" in str(loaded.graph)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager")


USES = {
    "in-place dropout": lambda f, x: with_gradient(lambda x: torch.dropout_(f(x, INDEX), 0.5, True), x),
    "in-place dropout by ptr": lambda f, x: with_gradient(lambda x: torch.dropout_(f(x, ptr=PTR), 0.5, True), x),
    "integer scores": lambda f, x: f((3 * x).long(), INDEX),
    "integer scores, compiled": lambda f, x: compiled(f)((3 * x).long(), INDEX, num_nodes=2),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x, INDEX),
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x, INDEX),
    "hessian": lambda f, x: torch.func.hessian(lambda x: f(x, INDEX).square().sum())(x),
    "vmap": lambda f, x: torch.vmap(f, (1, None))(x, INDEX),
    "grad, compiled": lambda f, x: compiled(torch.func.grad(lambda x: f(x, INDEX, None, 2).square().sum()))(x),
    "vectorized jacobian": lambda f, x: torch.autograd.functional.jacobian(lambda x: f(x, INDEX), x, vectorize=True),
    "dual tensors": dual,
    "jit.trace": traced,
    "make_fx": lambda f, x: make_fx(lambda x: f(x, ptr=PTR))(x)(x.index_fill(0, torch.arange(2), -inf)),
    "one index for all edges": lambda f, x: f(x, INDEX[:1]),
    "num_nodes in a tensor": lambda f, x: f(x, INDEX, num_nodes=INDEX.max() + 1),
    "no heads": lambda f, x: f(x[:, :0], INDEX),
    "no edges": lambda f, x: (f(x[:0], INDEX[:0]), f(x[:0], ptr=PTR[:1])),
    "more heads than the kernel takes": lambda f, x: f(x[:1, :1].expand(1, 2**20 + 1), INDEX[:1]),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", USES)
def test_softmax_serves_as_unpatched(name, monkeypatch):
    # make_fx records torch_scatter's allocations, but not what it writes there.
    monkeypatch.setattr(torch_geometric.typing, "WITH_TORCH_SCATTER", name != "make_fx")
    assert_as_unpatched(USES[name])


class Attention(torch.nn.Module):
    def forward(self, src, index):
        return torch_geometric.utils.softmax(src, index, num_nodes=2)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_pytorchs_onnx_exporters_get_plain_operators(monkeypatch):
    """This environment has no onnx package, so the older exporter skips its last step, and the newer only traces."""
    inputs, file = (torch.randn(5), INDEX), io.BytesIO()
    monkeypatch.setattr("torch.onnx._internal.onnx_proto_utils._add_onnxscript_fn", lambda model, _opsets: model)
    torch.onnx.export(Attention(), inputs, file, dynamo=False)
    assert b"ScatterElements" in file.getvalue()
    for strict in False, True:
        assert "lanewise" not in str(torch.export.export(Attention(), inputs, strict=strict).graph)


def graph():
    return torch.randn(40, 6), torch.randint(40, (2, 300))


@pytest.mark.parametrize("layer", [GATConv, TransformerConv])
@pytest.mark.parametrize("wrap", [torch.as_tensor, lambda edges: torch_geometric.EdgeIndex(edges).sort_by("col")[0]])
def test_attention_layers_run_on_lanewise_and_float64_does_not(layer, wrap):
    conv, (x, edges) = layer(6, 4, heads=8), graph()
    with operators_run() as calls:
        expected = with_gradient(conv.double(), x.double(), edges)
    assert not calls
    with operators_run() as calls:
        assert_close(with_gradient(conv.float(), x, wrap(edges)), expected, rtol=1e-4, atol=1e-5, check_dtype=False)
    assert set(calls) >= {"graph_softmax", "graph_softmax_backward"}


def test_softmax_aggregation_by_ptr():
    x, options = torch.randn(2, 9, 4), {"ptr": torch.tensor([0, 4, 9]), "dim": 1}
    expected = SoftmaxAggregation()(x.double(), **options).float()
    with operators_run() as calls:
        assert_close(SoftmaxAggregation()(x, **options), expected)
    assert set(calls) == {"graph_softmax"}


def test_a_patched_layer_compiles_scripts_and_pickles():
    conv, inputs = GATConv(6, 4, heads=2), graph()
    compiled = torch.compile(conv, backend="aot_eager")
    assert_close(compiled(*inputs), conv(*inputs))
    with operators_run() as calls:
        compiled(*inputs)
    assert set(calls) == {"graph_softmax", "gather_sum"}
    scores, index = torch.randn(300, 2), inputs[1][1]
    assert_close(torch.jit.script(torch_geometric.utils.softmax)(scores, index), lt.softmax(scores, index))
    assert pickle.loads(pickle.dumps(torch_geometric.utils.softmax)) is torch_geometric.utils.softmax


@pytest.mark.parametrize("limits", [(5, 20000), (2, (100, 300)), (-1, -1)])
def test_voxelization(limits, monkeypatch):
    points = torch.randn(20000, 5) * 0.7
    theirs, ours = mmcv.ops.Voxelization(*GRID, *limits), lt.Voxelization(*GRID, *limits)
    with operators_run() as calls:
        patched = theirs(points)
    assert set(calls) == {"dynamic_voxelize" if limits[0] < 0 else "voxelize"}
    for name in "dynamic_voxelize_forward", "hard_voxelize_forward":
        monkeypatch.setattr(_ext, name, getattr(_ext, name).__wrapped__)
    assert_close(patched, theirs(points), rtol=0, atol=0)
    assert_close(ours(points), patched, rtol=0, atol=0)
    assert (ours.grid_size.tolist(), ours.pcd_shape) == (theirs.grid_size.tolist(), theirs.pcd_shape)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("batched", [False, True])
def test_dynamic_scatter(average, batched):
    """mmcv has no CPU code for it, so its own module, once patched, is held to scatter_reduce."""
    feats, coors = torch.randn(200, 10), torch.randint(-1, 3, (200, 3), dtype=torch.int32)
    if batched:
        coors = torch.cat([torch.arange(200, dtype=torch.int32)[:, None] // 100, coors], 1)
    kept = (coors >= 0).all(1)
    voxels, inverse = coors[kept].unique(dim=0, return_inverse=True)

    def plain(x):
        reduce, index = "mean" if average else "amax", inverse[:, None].expand(-1, 10)
        return x.new_zeros(len(voxels), 10).scatter_reduce(0, index, x[kept], reduce, include_self=False)

    for module in mmcv.ops.DynamicScatter(*GRID, average), lt.DynamicScatter(*GRID, average):
        with operators_run() as calls:
            assert_close(with_gradient(lambda x, run=module: run(x, coors)[0], feats), with_gradient(plain, feats))
        assert_close(module(feats, coors)[1], voxels)
        assert set(calls) == {"group_points", "reduce_groups", "reduce_groups_backward"}


@pytest.mark.parametrize(
    ("values", "maximum", "gradient"),
    [
        ([nan, 1], 1, [0, 1]),
        ([2, nan, 2], 2, [1, 0, 0]),
        ([nan, -inf, -inf], -inf, [0, 1, 0]),
        ([nan, nan], -inf, [0, 0]),
    ],
)
def test_scatter_max_passes_over_nan(values, maximum, gradient):
    """The right values are read from scatter_points_cuda_kernel.cuh. The last point is dropped."""
    feats = torch.tensor([*values, maximum])[:, None].requires_grad_()
    coors = torch.tensor([[0, 0, 0]] * len(values) + [[0, -1, 0]], dtype=torch.int32)
    out = mmcv.ops.dynamic_scatter(feats, coors, "max")[0]
    assert out.item() == maximum
    assert torch.autograd.grad(out, feats)[0].flatten().tolist() == [*gradient, 0]
    assert mmcv.ops.dynamic_scatter(feats, coors, "mean")[0].isnan()
    assert lt.dynamic_scatter(feats, coors, "max")[0].isnan()
    assert not torch.autograd.grad(mmcv.ops.dynamic_scatter(feats, coors - 1, "max")[0].sum(), feats)[0].any()


@pytest.mark.parametrize(
    "arguments",
    [(*GRID, 0, 9), (*GRID, 5, 0), ([1, 1, 9], GRID[1], 5, 9), ([1, 1, 9], GRID[1], -1), ([1, 1, inf], GRID[1], -1)],
    ids=["no points", "no voxels", "no cells", "no cells, dynamic", "infinite cells"],
)
def test_voxelization_at_its_limits(arguments, monkeypatch):
    points = torch.rand(20, 4)
    patched = mmcv.ops.voxelization(points, *arguments)
    for name in "dynamic_voxelize_forward", "hard_voxelize_forward":
        monkeypatch.setattr(_ext, name, getattr(_ext, name).__wrapped__)
    assert_close(patched, mmcv.ops.voxelization(points, *arguments))


def test_two_axes_go_to_mmcv():
    coors = torch.zeros(1, 2, dtype=torch.int32)
    _ext.dynamic_voxelize_forward(torch.tensor([[1.5, 2.5]]), torch.ones(2), torch.tensor([0.0, 0, 4, 4]), coors, 2)
    assert coors.tolist() == [[2, 1]]


def test_the_point_to_voxel_map_that_mmdetection3d_reads():
    coors = torch.tensor([[0, 0, 5], [0, -1, 0], [0, 0, 2], [0, 0, 5]], dtype=torch.int32)
    results = _ext.dynamic_point_to_voxel_forward(torch.ones(4, 1), coors, "sum")
    assert [x.tolist() for x in results] == [[[1], [2]], [[0, 0, 2], [0, 0, 5]], [1, -1, 0, 1], [1, 2]]
    assert [len(x) for x in _ext.dynamic_point_to_voxel_forward(torch.ones(0, 1), coors[:0], "max")] == [0] * 4


def test_float64_goes_to_mmcv():
    with operators_run() as calls:
        assert mmcv.ops.Voxelization(*GRID, 5)(torch.rand(9, 4).double())[0].dtype == torch.float64
    assert not calls
