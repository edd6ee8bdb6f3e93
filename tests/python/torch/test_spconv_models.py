"""Whole models on the drop-in: fusion, tracing, copies, other processes, and the examples."""

import copy
import functools
import gc
import multiprocessing
import pickle
import runpy
import socket
import sys
from pathlib import Path

import pytest
import torch
from spconv_cases import Calls, UNet, norm, sparse, voxels
from torch import nn
from torch.distributed import run
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import lanewise.torch as lt
from lanewise.torch import spconv

EXAMPLES = Path(__file__).parents[3] / "examples" / "python"


def block():
    return spconv.SparseSequential(spconv.SubMConv3d(4, 8, 3), norm(8), nn.ReLU()).eval()


def apart(model, x):
    return model[2](model[1](model[0](x).features))


def test_fusion_keeps_outputs_and_gradients():
    model, x = block(), sparse()
    model[1].bias.data -= 1
    leaves = (x.features.requires_grad_(), *model.parameters())
    with Calls() as calls:
        fused = model(x).features
    assert calls.count("batch_norm") == calls.count("relu") == 0
    results = [(out, *torch.autograd.grad(out.square().sum(), leaves)) for out in (fused, apart(model, x))]
    assert_close(*results, rtol=1e-4, atol=1e-4)


def test_a_norm_in_training_is_not_folded():
    model, x = block(), sparse()
    model[1].train()
    assert_close(model(x).features, apart(model, x))


def test_weights_changed_through_data_are_never_stale():
    model, x = block(), sparse()
    with torch.no_grad():
        for value in (*model.parameters(), model[1].running_mean, model[1].running_var):
            before = model(x).features
            value.data.mul_(1.5)
            assert not torch.equal(model(x).features, before)
            assert_close(model(x).features, apart(copy.deepcopy(model), x))


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "global"])
def test_a_hook_is_called(position, kind):
    model, x, seen = block(), sparse(), []
    expected = model(x).features
    if kind == "global":
        register = nn.modules.module.register_module_forward_hook
    else:
        register = getattr(model[position], f"register_{kind}")
    with register(lambda module, *_: seen.append(module)):
        assert_close(model(x).features, expected)
    assert model[position] in seen


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        *((spconv.conv.SparseConvolution, method) for method in ("forward", "__call__", "_conv_forward")),
        *((kind, method) for kind in (nn.BatchNorm1d, nn.ReLU) for method in ("forward", "__call__")),
        (nn.Module, "__call__"),
    ],
)
def test_a_method_that_is_patched_on_the_class_is_called(kind, method, monkeypatch):
    model, x, seen, original = block(), sparse(), [], getattr(kind, method)
    expected = model(x).features

    @functools.wraps(original)
    def spy(self, *args, **kwargs):
        seen.append(self)
        return original(self, *args, **kwargs)

    monkeypatch.setattr(kind, method, spy)
    assert_close(model(x).features, expected)
    assert all(module in seen for module in model if isinstance(module, kind))


def test_a_norm_in_fp16_has_a_finite_gradient():
    model = spconv.SparseSequential(spconv.SubMConv1d(4, 1, 3, bias=False), nn.BatchNorm1d(1)).eval()
    nn.init.constant_(model[0].half().weight, 100)
    model[1].running_var.fill_(1e8)
    x = spconv.SparseConvTensor(torch.full((1, 4), 200.0).half(), torch.zeros(1, 2, dtype=torch.int32), [1], 1)
    model(x).features.sum().backward()
    assert_close(model[1].weight.grad, torch.tensor([8.0]))


def test_flops_are_counted():
    x = spconv.SparseConvTensor(torch.ones(2, 3, requires_grad=True), torch.tensor([[0, 0], [0, 1]]), [4], 1)
    with FlopCounterMode(display=False) as counter:
        out = spconv.SubMConv1d(3, 5, 3)(x)
        assert counter.get_total_flops() == 2 * 4 * 3 * 5
        out.features.sum().backward()
    assert counter.get_total_flops() == 3 * 2 * 4 * 3 * 5


def test_a_subclass_keeps_its_own_forward():
    class Capped(nn.ReLU):
        def forward(self, x):
            return x.clamp(0, 0.1)

    assert spconv.SparseSequential(spconv.SubMConv3d(4, 8, 3), Capped()).eval()(sparse()).features.max() <= 0.1


@pytest.mark.parametrize("training", [False, True])
def test_autocast(training):
    model, inputs = UNet().train(training), voxels(300)
    expected = model(*inputs)
    with torch.autocast("cpu", torch.bfloat16):
        out = model(*inputs)
    assert out.dtype == torch.bfloat16
    # Ten layers, each rounded to 8 bits.
    assert (out - expected).norm() < 10 * 2**-8 * expected.norm()
    out.sum().backward()
    assert all(parameter.grad.dtype == torch.float32 for parameter in model.parameters())


def test_ten_thousand_calls_keep_nothing():
    """Each round is ten operator calls, half of them backward. All that a call allocates belongs to a Python object."""
    x, layer, index = sparse(4), spconv.SubMConv3d(4, 4, 3), torch.tensor([0, 1, 1, 0])

    def objects_after(rounds):
        for _ in range(rounds):
            out = layer(spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2))
            scores = lt.softmax(out.features, index)
            (out.dense().sum() + lt.dynamic_scatter(scores, x.indices)[0].sum()).backward()
        gc.collect()
        sys._clear_type_cache()  # It holds on to the names that were looked up.
        return sys.getallocatedblocks()

    before = objects_after(50)
    assert objects_after(1000) - before < 500


def assert_compiles(model, **options):
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", **options)
    for rows in (60, 200, 17):
        inputs = voxels(rows, seed=rows)
        for each in inputs:
            torch._dynamo.maybe_mark_dynamic(each, 0)
        outs = [compiled(*inputs), model(*inputs)]
        results = [(out, *torch.autograd.grad(out.sum(), list(model.parameters()))) for out in outs]
        assert_close(*results, rtol=1e-3, atol=1e-3)


def test_one_compiled_graph_takes_scans_of_any_size():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, error_on_recompile=True):
        assert_compiles(UNet().eval(), fullgraph=True)


def test_maps_cross_the_graph_breaks_of_training():
    """A strided layer ends a graph, and each piece compiles apart, so this keeps only the layers around one."""
    model = UNet()
    model.layers = spconv.SparseSequential(
        *(spconv.SubMConv3d(4, 4, 3), spconv.SparseConv3d(4, 4, 3, 2, 1, indice_key="down"), norm(4)),
        *(spconv.SparseInverseConv3d(4, 4, 3, "down"), spconv.SubMConv3d(4, 4, 3), spconv.ToDense()),
    )
    assert_compiles(model)


def test_export_folds_norms_and_keeps_rows_dynamic():
    model, rows = UNet().eval(), {0: torch.export.Dim("rows")}
    program = torch.export.export(model, voxels(), dynamic_shapes=(rows, rows), strict=False)
    targets = [str(node.target) for node in program.graph.nodes]
    assert not any("batch_norm" in target for target in targets)
    for count in (2, 200) if torch.__version__ < "2.5" else (0, 1, 200):  # 2.4's programs refuse fewer
        assert_close(program.module()(*voxels(count)), model(*voxels(count)))


def test_pickle_and_deepcopy():
    model, middle = UNet().eval(), spconv.SparseConv3d(4, 4, 3, 2, indice_key="a").requires_grad_(False)(sparse())
    inverse = spconv.SparseInverseConv3d(4, 4, 3, "a")
    for clone in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
        assert torch.equal(clone(model)(*voxels()), model(*voxels()))
        assert torch.equal(inverse(clone(middle)).features, inverse(middle).features)


def test_forked_workers_after_a_threaded_parent():
    layer = spconv.SubMConv3d(32, 32, 3).requires_grad_(False)

    def encode(seed):
        return layer(sparse(8000, 32, (20, 20, 20), seed)).features

    expected = [encode(seed) for seed in range(2)]
    loader = torch.utils.data.DataLoader(
        range(2), batch_size=None, collate_fn=encode, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert_close(list(loader), expected, rtol=0, atol=0)


def test_centerpoint_builds_four_submanifold_maps():
    example = runpy.run_path(str(EXAMPLES / "centerpoint.py"))
    points = example["generated_scan"]()[::8]
    with torch.no_grad(), Calls() as calls:
        features = example["CenterPointEncoder"]().eval()(points)
    assert features.shape == (1, 256, 128, 128)
    assert (calls.submanifold_maps(), calls.count("lanewise::sparse_conv")) == (4, 21)


def test_two_ddp_processes_equal_one_on_both_batches(tmp_path, monkeypatch):
    script, steps = str(EXAMPLES / "train_ddp.py"), 8
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    # Forked, torchrun need not import PyTorch again.
    torchrun = multiprocessing.get_context("fork").Process(
        target=run.main, args=([*launch, script, f"--steps={steps}", f"--save={tmp_path / 'ddp.pt'}"],)
    )
    torchrun.start()
    torchrun.join(180)
    torchrun.terminate()
    assert torchrun.exitcode == 0
    example = runpy.run_path(script)
    torch.manual_seed(0)
    model = example["Segmenter"]()
    losses = example["train"](model, steps, [0, 1], 2)
    assert losses[-1] < losses[0]
    assert_close(torch.load(tmp_path / "ddp.pt", weights_only=True), model.state_dict(), rtol=1e-4, atol=1e-4)
