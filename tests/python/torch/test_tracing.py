"""A model that uses the operators, under compile, export and autocast."""

import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import lanewise.torch as lt

GRID = [0.5, 0.5, 1.0], [-2.0, -2.0, -2.0, 2.0, 2.0, 2.0]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = lt.Voxelization(*GRID, -1)
        self.voxels = lt.Voxelization(*GRID, 3)
        self.scatter = lt.DynamicScatter(*GRID, False)
        self.embed = nn.Linear(4, 8)
        self.bias = nn.Parameter(torch.randn(8))
        self.maps = nn.Parameter(torch.randn(1, 12, 8))

    def forward(self, points):
        feats, coors = self.scatter(self.embed(points), self.cells(points))
        attention = lt.softmax(feats, coors[:, 0])
        location = points[None, :, None, None, :2].sigmoid()
        weights = self.embed(points)[None, :, None, None, None, :2]
        sampled = lt.deformable_aggregation(self.maps, torch.tensor([[[3, 4]]]), torch.tensor([[0]]), location, weights)
        return lt.ger(feats[:, 0], self.bias, attention), sampled, self.voxels(points)[0]


def scan(count):
    return torch.randn(count, 4, generator=torch.Generator().manual_seed(count))


@pytest.fixture
def model():
    torch.manual_seed(0)
    torch.compiler.reset()
    return Model()


def step(run, model, points):
    outputs = run(points)
    return outputs, torch.autograd.grad(sum(x.square().sum() for x in outputs[:2]), list(model.parameters()))


def test_one_compiled_graph_takes_scans_of_any_size(model):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled(scan(60))
        assert graphs
        graphs.clear()
        for count in 50, 200, 31:
            assert_close(step(compiled, model, scan(count)), step(model, model, scan(count)))
    assert not graphs


def test_compile_with_its_default_options(model, monkeypatch):
    """Inductor also asserts that each result has the strides and the alignment that were promised."""
    # Trial builds for each vector ISA, and a precompiled header, would take longer than the model.
    if torch.__version__ >= "2.8":
        monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)
        monkeypatch.setattr("torch._inductor.config.cpp_cache_precompile_headers", False)
    compiled = torch.compile(model)
    with torch.no_grad():
        for count in 50, 200:
            points = scan(count)
            torch._dynamo.maybe_mark_dynamic(points, 0)  # or the first size is compiled only to be thrown away
            assert_close(compiled(points), model(points))


def test_an_exported_program_keeps_its_counts_dynamic(model):
    file = io.BytesIO()
    shapes = ({0: torch.export.Dim("points")},)
    torch.export.save(torch.export.export(model, (scan(50),), dynamic_shapes=shapes), file)
    file.seek(0)
    exported = torch.export.load(file).module()
    for points in scan(200), scan(7), scan(7) + 100, scan(1), scan(0):
        assert_close(exported(points), model(points))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(model, dtype):
    with torch.autocast("cpu", dtype):
        outputs, grads = step(model, model, scan(50))
    assert_close(outputs, model(scan(50)), rtol=0.05, atol=0.05, check_dtype=False)
    assert all(grad.dtype == torch.float32 and grad.isfinite().all() and grad.any() for grad in grads)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_jit_keeps_numbers_that_are_tensors():
    def run(x, index):
        edges, count = torch.arange(x.shape[0]), index.max() + 3
        outer = lt.ger(index.int(), index.int(), alpha=count)
        return lt.softmax(x, index, num_nodes=count), lt.gather_sum(x, edges, index, num_targets=count), outer

    traced = torch.jit.trace(run, (scan(3), torch.tensor([0, 2, 2])))
    for index in torch.tensor([0, 9, 9, 4]), torch.tensor([0, 0, 0, 0]):
        assert_close(traced(scan(4), index), run(scan(4), index))
