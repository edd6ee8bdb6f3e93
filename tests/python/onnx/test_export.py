"""Models exported on one input give PyTorch's results on others."""

import copy
import functools
import os
import runpy
import sys
from collections import Counter
from pathlib import Path

import graphs
import numpy as np
import onnx
import pytest
import torch
from replay import open_session, replay
from torch import nn
from torch.onnx._internal._lazy_import import onnxscript_apis

import lanewise.onnx
import lanewise.torch as lt
from lanewise.torch import spconv
from lanewise.torch.compat._camera import attend

EXAMPLES = Path(__file__).parents[3] / "examples" / "python"


@pytest.fixture(autouse=True, scope="module")
def parse_once():
    """Each export would parse the source of onnxscript's 500 translations again, which is a third of a small one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnxscript_apis, "get_torchlib_ops", functools.cache(onnxscript_apis.get_torchlib_ops))
        yield


@pytest.fixture(autouse=True)
def prepare(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    torch.manual_seed(0)


@pytest.fixture
def path(request, tmp_path):
    """scripts/test keeps the files, to run them on the oldest runtime too."""
    name = request.node.name.removeprefix("test_").replace("[", "_").removesuffix("]")
    return Path(os.environ.get("LANEWISE_EXPORTS", tmp_path)) / f"{name}.onnx"


def trained(model):
    """Fresh batch norms are nearly the identity, and fresh layers shrink their input until only the biases show."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            for values in module.weight, module.bias, module.running_mean:
                nn.init.normal_(values, std=0.5)
            nn.init.uniform_(module.running_var, 0.02, 0.1)
    return model.eval()


def compare(model, path, cases, tolerance=1e-5):
    """Checks the file and its results, and counts its operators."""
    file = onnx.load(path)
    onnx.checker.check_model(file, full_check=True)
    names = [item.name for item in (*file.graph.input, *file.graph.output)]
    for number, inputs in enumerate(cases):
        with torch.no_grad():
            outputs = model(*inputs)
        tensors = (*inputs, *(outputs if isinstance(outputs, tuple) else [outputs]))
        arrays = dict(zip(names, tensors, strict=True), tolerance=tolerance)
        np.savez_compressed(path.with_suffix(f".{number}.npz"), **arrays)
    replay(path)
    return Counter(node.op_type for node in file.graph.node)


def check(model, path, example, *others, **options):
    lanewise.onnx.export(model, example, path, **options)
    return compare(model, path, others)


def scans(columns):
    """Dense enough for voxels to have neighbours. The last has no point in range."""
    clouds = [torch.rand(count, columns) for count in (300, 2000, 1, 0)]
    return [(cloud,) for cloud in (*clouds, clouds[0] + 1000)]


def test_second(path, monkeypatch, capsys):
    """The example writes the file."""
    example = runpy.run_path(EXAMPLES / "export_second.py")
    model, weights = trained(example["SecondEncoder"]()), path.with_suffix(".pt")
    torch.save(model.state_dict(), weights)
    monkeypatch.setattr(sys, "argv", ["export_second.py", "--weights", str(weights), "--out", str(path)])
    example["main"]()
    assert "[1, 256, 200, 176]" in capsys.readouterr().out
    nodes = compare(model, path, scans(4))
    assert nodes == {"Voxelize": 1, "Pad": 1, "ConvMap": 8, "SparseConv": 12, "ToDense": 1}
    session = open_session(path)
    assert [item.name for item in (*session.get_inputs(), *session.get_outputs())] == ["points", "dense"]
    assert str(EXAMPLES).encode() not in path.read_bytes()


def test_centerpoint(path):
    model = trained(runpy.run_path(EXAMPLES / "centerpoint.py")["CenterPointEncoder"]())
    nodes = check(model, path, *scans(5))
    assert nodes == {"Voxelize": 1, "Pad": 1, "ConvMap": 8, "SparseConv": 21, "ToDense": 1}


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(6, 8)
        self.score = nn.Linear(16, 2)

    def forward(self, x, edges):
        nodes = self.project(x)
        source, target = nodes[edges[0]], nodes[edges[1]]
        scores = nn.functional.leaky_relu(self.score(torch.cat([source, target], 1)))
        messages = source * lt.softmax(scores, edges[1], num_nodes=x.shape[0]).repeat(1, 4)
        return torch.zeros_like(nodes).scatter_add(0, edges[1, :, None].expand_as(messages), messages)


def test_graph_attention(path):
    sizes = (10, 30), (500, 4000), (1, 1), (5, 0), (0, 0)
    graphs = [(torch.randn(nodes, 6), torch.randint(max(nodes, 1), (2, edges))) for nodes, edges in sizes]
    assert check(Attention(), path, *graphs)["GraphSoftmax"] == 1


class Patched(nn.Module):
    def forward(self, value, locations):
        return attend(value, [[2, 3]], locations, locations[..., 0])


def test_a_patched_function_keeps_our_operator(path):
    inputs = torch.randn(1, 6, 2, 4), torch.rand(1, 5, 2, 1, 3, 2)
    assert check(Patched(), path, inputs, inputs)["DeformableAttention"] == 1


class Aggregation(nn.Module):
    """Two cameras, two scales, three points for each anchor, and four groups."""

    def __init__(self):
        super().__init__()
        self.locate, self.weigh, self.out = nn.Linear(16, 3 * 2 * 2), nn.Linear(16, 3 * 2 * 2 * 4), nn.Linear(16, 16)
        self.register_buffer("shapes", torch.tensor([[[4, 6], [2, 3]]] * 2))
        self.register_buffer("starts", torch.tensor([[0, 24], [30, 54]]))

    def forward(self, maps, anchors):
        location = self.locate(anchors).sigmoid().unflatten(2, (3, 2, 2))
        weights = self.weigh(anchors).sigmoid().unflatten(2, (3, 2, 2, 4))
        return anchors + self.out(lt.deformable_aggregation(maps, self.shapes, self.starts, location, weights))


def test_aggregation(path):
    sizes = (2, 9), (3, 50), (1, 1), (1, 0)
    inputs = [(torch.randn(batch, 60, 16), torch.randn(batch, anchors, 16)) for batch, anchors in sizes]
    assert check(Aggregation(), path, *inputs)["DeformableAggregation"] == 1


class BareBlock(nn.Module):
    """A residual block as detection frameworks write it, after a layer whose number of rows depends on the data."""

    def __init__(self):
        super().__init__()
        self.down = spconv.SparseConv3d(3, 8, 3, 2, 1)
        self.convs = nn.ModuleList(spconv.SubMConv3d(8, 8, 3) for _ in range(3))
        self.norms = nn.ModuleList(nn.BatchNorm1d(8) for _ in range(3))

    def layer(self, number, x):
        return self.norms[number](self.convs[number](x).features)

    def forward(self, features, indices):
        x = self.down(spconv.SparseConvTensor(features, indices, [8, 8, 8], 2))
        out = self.layer(1, x.replace_feature(self.layer(0, x).relu_()))
        out += self.layer(2, x)
        return out.relu()


def sites(*counts):
    cells = torch.ones(2, 8, 8, 8).nonzero().int()
    return [(torch.randn(count, 3), cells[torch.randperm(len(cells))[:count]]) for count in counts]


def test_a_bare_block_is_fused_and_left_as_it_was(path):
    model = trained(BareBlock()).train()
    model.norms[0].eval()
    before = copy.deepcopy(model)
    with torch.inference_mode():
        lanewise.onnx.export(model, *sites(20), path)
    assert [module.training for module in model.modules()] == [module.training for module in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert compare(model.eval(), path, sites(200, 1, 0)) == {"ConvMap": 2, "SparseConv": 4}


class Unfusable(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(spconv.SubMConv3d(3, 3, 3) for _ in range(6))

    def forward(self, features, indices):
        x = spconv.SparseConvTensor(features, indices, [8, 8, 8], 2)
        a, b, c, d, e, f = (conv(x).features for conv in self.convs)
        return a.relu() + 1, (b + features) * 2, c + features[:, :1], d, d.relu(), e * features, f.relu() + f


def test_what_the_epilogue_cannot_hold_stays_outside(path):
    check(Unfusable(), path, *sites(20, 200, 1, 0))


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = spconv.SparseSequential(
            spconv.SparseConv3d(3, 4, 3, 2, 1, indice_key="down"),
            spconv.SubMConv3d(4, 5, 1),
            spconv.SparseBatchNorm(5),
            spconv.SubMConv3d(5, 5, 3, dilation=2),
            spconv.SparseInverseConv3d(5, 4, 3, indice_key="down"),
            spconv.SparseMaxPool3d(2, 2),
            spconv.SparseConvTranspose3d(4, 2, 3, 2, 1, output_padding=1),
        )

    def forward(self, features, indices):
        out = self.layers(spconv.SparseConvTensor(features, indices, [8, 8, 8], 2))
        return out.dense(channels_first=False), out.indices


def test_every_kind_of_layer(path):
    check(trained(Layers()), path, *sites(20, 200, 1, 0))


class Added(nn.Module):
    def forward(self, features, indices, others):
        a, b = (spconv.SparseConvTensor(features, each, [8, 8, 8], 2) for each in (indices, others))
        return (a + b).features


def test_a_sum_on_other_sites_is_refused(path):
    cases = [(features, indices, indices.clone()) for features, indices in sites(20, 200, 1, 0)]
    check(Added(), path, *cases)
    features, indices, _ = (each.numpy() for each in cases[0])
    with pytest.raises(Exception, match="out of data bounds"):
        open_session(path).run(None, {"features": features, "indices": indices, "others": indices[::-1].copy()})


class Narrow(nn.Module):
    """It casts at both ends, since NumPy has no bfloat16."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype
        layers = spconv.SubMConv3d(3, 4, 3), nn.BatchNorm1d(4), nn.ReLU(), spconv.SparseMaxPool3d(2), nn.Linear(4, 3)
        self.layers = trained(spconv.SparseSequential(*layers)).to(dtype)

    def forward(self, features, indices):
        out = self.layers(spconv.SparseConvTensor(features.to(self.dtype), indices, [8, 8, 8], 2))
        return out.replace_feature(out.features * lt.softmax(out.features, out.indices[:, 0])).dense().float()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["float16", "bfloat16"])
def test_narrow(path, dtype):
    model = Narrow(dtype)
    lanewise.onnx.export(model, *sites(20), path)
    # The runtime and PyTorch need not round at the same steps.
    compare(model, path, sites(200, 1, 0), tolerance=4 * torch.finfo(dtype).eps)


class FixedSites(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, down = layer, spconv.SparseConv3d(3, 3, 3, 2, indice_key="down").requires_grad_(False)
        self.x = down(spconv.SparseConvTensor(*sites(50)[0], [8, 8, 8], 2))
        layer(self.x)

    def forward(self, gain):
        return self.layer(self.x.replace_feature(self.x.features * gain)).features


def test_a_file_never_holds_a_map(path):
    gain = (torch.tensor([2.0]),)
    with pytest.raises(ValueError, match="a kernel map that was built before the model was called"):
        lanewise.onnx.export(FixedSites(spconv.SparseInverseConv3d(3, 3, 3, "down")), gain, path)
    assert not path.exists()
    assert check(FixedSites(spconv.SubMConv3d(3, 3, 3)), path, gain, gain)["ConvMap"] == 1
    # Nor does the one that the runtime writes, after it has computed what it takes for constants.
    optimized = str(path.with_suffix(".optimized"))
    open_session(path, optimized_model_filepath=optimized)
    assert "ConvMap" in [node.op_type for node in onnx.load(optimized, "protobuf").graph.node]


class Operators(nn.Module):
    def forward(self, points, ptr, offsets, valid):
        grid = [0.25] * 3, [0, 0, 0, 1, 1, 1]
        cells = lt.dynamic_voxelize(points, *grid)
        return (
            *lt.dynamic_scatter(points, cells, "max"),
            lt.dynamic_scatter(points, cells, "mean")[0],
            *lt.voxelize(points, *grid, 3, 20),
            lt.ger(points[:, 0], points[:, 1], alpha=2),
            lt.ger(points[:, 0], torch.arange(3.0), points),
            lt.softmax(points, ptr=ptr),
            lt.subm_conv_grad_im2col(offsets, valid, points, (1, 1, 3)),
        )


def test_the_other_operators(path):
    def inputs(count):
        rows = torch.arange(count, dtype=torch.int32)
        return torch.rand(count, 3), torch.tensor([0, count // 2, count]), rows.flip(0), rows * 3 + 1

    check(Operators(), path, *map(inputs, (20, 100, 1, 0)))


class Rows(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = spconv.utils.PointToVoxel([0.25] * 3, [0, 0, 0, 1, 1, 1], 3, 20, 2)

    def forward(self, points):
        return self.generator.generate_voxel_with_id(points)


def test_each_points_voxel(path):
    nodes = check(Rows(), path, *((torch.rand(count, 3) * 1.2,) for count in (20, 300, 1, 0)))
    assert nodes == {"Voxelize": 1, "Cast": 1}


def test_the_unet_example_labels_any_points(path):
    import train_unet

    train_unet.WIDTHS = [8, 8]
    model = train_unet.Labeller(trained(train_unet.UNet()))
    scans = [torch.randn(count, 3) * torch.tensor([0.3, 0.3, 4]) for count in (50, 900, 0)]
    check(model, path, *((scan,) for scan in (*scans, scans[0] + 99)))
    labels = model(scans[1])
    assert torch.equal(labels == -1, scans[1][:, 2].abs() > 6.4)
    assert len(labels.unique()) > 2


class Messages(nn.Module):
    def forward(self, x, edges, weights, locations):
        source, target = edges
        maps = x[:1].new_ones(1, 30, 2, 3).cumsum(1), torch.tensor([[4, 6], [2, 3]]), torch.tensor([0, 24])
        return (
            lt.gather_sum(x, source, target, weights, num_targets=x.shape[0]),
            lt.gather_sum(x, source, target),
            lt.gather_sum(x, source, ptr=torch.arange(2) * source.shape[0]),
            lt.scatter(weights, target, "mean", size=x.shape[0]),
            lt.scatter(weights, target % 3, "max", size=4),
            *lt.scatter(weights, target, "min", return_arg=True),
            lt.deformable_attention(*maps, locations, locations[..., 0]),
        )


def test_messages(path):
    def inputs(nodes, edges):
        graph = torch.randn(nodes, 6), torch.randint(nodes, (2, edges)), torch.randn(edges, 3)
        return *graph, torch.rand(1, edges, 2, 2, 4, 2)

    check(Messages(), path, inputs(9, 20), inputs(12, 30), inputs(1, 1), inputs(5, 0))


class Filters(nn.Module):
    """As a detector's heads: each result has no bound on its size but int64's, and they are joined."""

    def forward(self, x):
        joined = torch.cat([x[x > 0.6], x[x < 0.3]])
        return joined[joined > 0.1]


def test_a_sum_of_unknown_sizes(path):
    check(Filters(), path, *((torch.rand(count),) for count in (9, 30, 0)))


class Batched(nn.Module):
    def forward(self, features, indices, frames):
        return spconv.SparseConvTensor(features, indices, [8, 8, 8], frames.shape[0]).dense() + frames


def test_a_grid_must_be_constant(path):
    inputs = [(*case, torch.randn(2, 1, 1, 1, 1)) for case in sites(20, 50)]
    with pytest.raises(Exception, match=r"batch_size of dense\(\) depends on an input"):
        lanewise.onnx.export(Batched(), inputs[0], path)
    assert not path.exists()
    rows = {0: torch.export.Dim.DYNAMIC}
    check(Batched(), path, *inputs, dynamic_shapes=(rows, rows, None))


def test_a_missing_library_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("LANEWISE_BUILD_DIR", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="option `onnxruntime`"):
        lanewise.onnx.library_path()


def test_the_runtimes_threads_follow_pytorchs_flushing_of_subnormals():
    inputs = {"x": np.full(2048, 1e-20, np.float32)}
    session = graphs.Graph([graphs.node("Ger", "x,x")], inputs, {"out": inputs["x"]}).session(2)
    torch.set_flush_denormal(True)
    try:
        flushed = [not session.run(None, inputs)[0].view(np.int32).any() for _ in range(10)]
    finally:
        torch.set_flush_denormal(False)
    assert all(flushed)
    assert session.run(None, inputs)[0].all()


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", ["Voxels", "Pillars"])
def test_frozen_detectors(name, int8, path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "torch")
    import bev_models

    kind = getattr(bev_models, name)
    model = lt.sparsify(bev_models.seeded(kind()))
    model = lt.quantize(model, [kind.scan(200)], winograd=False) if int8 else model
    lanewise.onnx.export(model, kind.scan(30), path)
    # The runtime folds a norm's terms with other rounding, which may move a value by a step.
    counts = compare(model, path, map(kind.scan, (90, 0)), 0.02 if int8 else 1e-5)
    assert not counts["Conv"] + counts["ConvTranspose"] + counts["BatchNormalization"]
    assert bool(counts["QuantizedPaletteConv"]) == int8
