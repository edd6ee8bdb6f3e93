"""`export_weights`, and the C example that reads its file. LANEWISE_UNET may give another command for that program."""

import importlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file
from torch import nn
from torch.nn.utils import prune

import lanewise as lw
from lanewise.torch import export_weights, quantize, sparsify, spconv

BUILD = Path(os.environ["LANEWISE_BUILD_DIR"])
UNET = shlex.split(os.environ.get("LANEWISE_UNET", "")) or [BUILD / "examples/unet"]
STORED = Path(__file__).with_name("stored")


def conv(inputs=8, outputs=8, kernel=3):
    return spconv.SubMConv3d(inputs, outputs, kernel)


def trained(model):
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d):
            for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
                nn.init.uniform_(values, 0.5, 2)
    return model


def sparse(channels=8):
    sites = torch.rand(1, 4, 4, 4).gt(0.5).nonzero().int()
    return spconv.SparseConvTensor(torch.randn(len(sites), channels), sites, [4, 4, 4], 1)


def folded(model, path, **options):
    export_weights(model, path, **options)
    with safe_open(path, "np") as file:
        return {key.removesuffix(".norm"): name for key, name in file.metadata().items() if key != "lanewise"}


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "weights.safetensors"


def pruned(model):
    """Until a layer runs again, its `weight` is then that from before the change."""
    for layer in model:
        prune.random_unstructured(layer, "weight", 0.5).weight_orig.data += 1
    return model


@pytest.mark.parametrize("shape", [(8, 8, 1), (8, 5, 1), (8, 5, 3)])
@pytest.mark.parametrize("prepare", [lambda model: model, sparsify, pruned])
@pytest.mark.parametrize("with_example", [False, True])
def test_the_c_api_gives_the_layers_result(path, shape, prepare, with_example):
    model, x = trained(spconv.SparseSequential(conv(*shape), nn.BatchNorm1d(shape[1]))), sparse()
    export_weights(prepare(model), path, example=(x,) if with_example else None)
    assert model.training
    file, kernel_map = load_file(path), lw.conv_map(x.indices.numpy(), x.spatial_shape, shape[2], subm=True)
    assert file.keys() == {"0.weight", "0.scale", "0.bias"}
    out = lw.sparse_conv(x.features.numpy(), file["0.weight"], kernel_map, scale=file["0.scale"], bias=file["0.bias"])
    np.testing.assert_allclose(out, model.eval()(x).features.detach(), rtol=1e-5, atol=1e-5)


class Block(spconv.SparseModule):
    """The order of its members says nothing."""

    def __init__(self, order):
        super().__init__()
        self.norm2, self.norm1, self.conv1, self.conv2 = nn.BatchNorm1d(8), nn.BatchNorm1d(8), conv(), conv()
        self.order = order

    def forward(self, x):
        return self.order(self, x)


def on(x, function):
    return x.replace_feature(function(x.features))


def usual(block, x):
    y = on(block.conv2(on(block.conv1(x), lambda f: block.norm1(f).relu_())), block.norm2)
    return on(y, lambda f: f + x.features)


def norm_first(block, x):
    return block.conv2(on(block.conv1(on(x, block.norm1)), block.norm2))


def read_twice(block, x):
    y = block.conv1(x)
    return on(on(block.conv2(on(y, block.norm1)), block.norm2), lambda f: f + y.features)


def changed_first(block, x):
    return on(block.conv2(on(block.conv1(x), lambda f: block.norm1(f.relu_())), x), block.norm2)


def read_without_gradient(block, x):
    y = block.conv1(x)
    return on(on(block.conv2(on(y, block.norm1)), block.norm2), lambda f: f * (y.features > 0))


def kept(block, x):
    block.last = block.conv1(x)
    return on(block.conv2(on(block.last, block.norm1)), block.norm2)


def norm_twice(block, x):
    return usual(block, on(x, block.norm1))


PAIRS = {
    usual: ["11", "22"],
    norm_first: ["12"],
    read_twice: ["22"],
    torch.inference_mode()(read_twice): ["22"],
    read_without_gradient: ["22"],
    kept: ["22"],
    norm_twice: ["22"],
    changed_first: [],
}


@pytest.mark.parametrize(("order", "pairs"), PAIRS.items())
@pytest.mark.parametrize("with_example", [False, True])
def test_a_norm_is_folded_only_if_it_alone_reads_the_convolution(path, order, pairs, with_example):
    model = nn.ModuleList([Block(order)]) if not with_example else spconv.SparseSequential(Block(order))
    found = folded(model, path, example=(sparse(),) if with_example else None)
    assert found == {f"0.conv{a}": f"0.norm{b}" for a, b in pairs}
    apart = {key.removesuffix(".scale") for key in load_file(path) if "norm" in key and "scale" in key}
    assert apart == {"0.norm1", "0.norm2"} - set(found.values())


def test_a_model_that_must_be_run(path):
    class Whole(Block):
        def forward(self, features, indices):
            return usual(self, spconv.SparseConvTensor(features, indices, [4, 4, 4], 1))

    x = sparse()
    with pytest.raises(ValueError, match="example must be a tuple"):
        export_weights(Whole(None), path)
    assert not path.exists()
    assert folded(Whole(None), path, example=(x.features, x.indices)) == {"conv1": "norm1", "conv2": "norm2"}


def test_a_shared_convolution_is_not_folded(path):
    shared = conv()
    assert not folded(spconv.SparseSequential(shared, nn.BatchNorm1d(8), shared), path)
    assert not folded(nn.ModuleList([spconv.SparseSequential(shared, nn.BatchNorm1d(8)), shared]), path)


def test_a_hook_may_read_the_convolution(path):
    model = spconv.SparseSequential(conv(), nn.BatchNorm1d(8))
    model[0].register_forward_hook(lambda _layer, _args, y: on(y, torch.tanh))
    assert not folded(model, path)


def test_a_parent_may_keep_each_step_of_a_sequence(path):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.stages = spconv.SparseSequential(conv(), spconv.SparseSequential(nn.BatchNorm1d(8), conv()))

        def forward(self, batch):
            x = batch["x"]
            return [x := stage(x) for stage in self.stages]

    with pytest.raises(ValueError, match="when stages runs, so example must be"):
        export_weights(Encoder(), path)
    assert not folded(Encoder(), path, example=({"x": sparse()},))


def test_dense_layers_may_follow(path):
    dense = spconv.ToDense(), nn.Flatten(), nn.Linear(8 * 4**3, 2)
    assert folded(spconv.SparseSequential(conv(), spconv.SparseBatchNorm(8), *dense), path) == {"0": "1"}


def test_a_block_with_an_optional_argument_must_be_run(path):
    class Either(Block):
        def forward(self, x, twice=False):
            return (read_twice if twice else usual)(self, x)

    with pytest.raises(ValueError, match="example must be a tuple"):
        export_weights(Either(None), path)
    assert folded(Either(None), path, example=(sparse(), True)) == {"conv2": "norm2"}


def test_refusals(path):
    with pytest.raises(ValueError, match="no sparse convolution"):
        export_weights(nn.Linear(2, 2), path)
    with pytest.raises(TypeError, match="example is a SparseConvTensor"):
        export_weights(conv(), path, example=sparse())
    with pytest.raises(ValueError, match="0 is in int8"):
        export_weights(quantize(spconv.SparseSequential(conv()), [(sparse(),)]), path)
    with pytest.raises(ValueError, match="1 has no running statistics"):
        export_weights(spconv.SparseSequential(conv(), nn.BatchNorm1d(8, track_running_stats=False)), path)
    assert not path.exists()


def ground(count):
    """A rough plane with poles on it, and some points out of range."""
    points = torch.randn(count, 4) * torch.tensor([1.5, 1.5, 0.1, 1])
    points[::3, :2] = points[::3, :2].round()
    points[::3, 2] = points[::3, 2].abs() * 30
    return points


def label(weights, folder, *scans, **options):
    files = [folder / f"{number}.bin" for number in range(len(scans))]
    for scan, file in zip(scans, files, strict=True):
        np.asarray(scan).tofile(file)
    done = subprocess.run([*UNET, weights, *files], capture_output=True, text=True, timeout=600, **options)
    results = [Path(f"{file}.labels") for file in files]
    return done, [np.fromfile(result, np.int8) if result.exists() else None for result in results]


def test_the_trained_example_runs_in_c(path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples/python")
    example = importlib.import_module("train_unet")
    monkeypatch.setattr(example, "WIDTHS", [8, 8, 16, 8])
    ground(3000).numpy().tofile(scan := path.with_name("scan.bin"))
    state = path.with_name("state.pt")
    monkeypatch.setattr(sys, "argv", ["", str(scan), "--steps=40", f"--weights={path}", f"--save={state}"])
    example.main()
    shares = [float(line.split()[1].rstrip("%")) for line in capsys.readouterr().out.splitlines()[1:]]
    assert len(shares) == 3
    assert max(shares) - min(shares) < 5

    model = example.UNet().eval().requires_grad_(False)
    model.load_state_dict(torch.load(state, weights_only=True))
    scans = [ground(count * count // 4) for count in torch.randperm(100).tolist()]
    done, results = label(path, path.parent, *scans)
    assert done.returncode == 0, done.stderr
    for scan, labels in zip(scans, results, strict=True):
        logits = model(scan[:, :3])
        best, second = logits.topk(2).values.T
        is_same = torch.from_numpy(labels) == logits.argmax(1).where(best.isfinite(), -1)
        assert (is_same | (best - second < 1e-4)).all()  # Another ISA may round a tie the other way.
    assert len(np.unique(np.concatenate(results))) > 2


def test_a_stored_file_runs_in_fixed_memory(tmp_path):
    weights, case = STORED / "unet.safetensors", np.load(STORED / "unet.npz")
    scattered = (torch.rand(100_000, 4) - 0.5) * torch.tensor([100, 100, 12, 1])
    counting = {**os.environ, "LD_PRELOAD": str(BUILD / "tests/programs/libcount_allocations.so")}
    scans = ground(250_001), scattered, case["points"], ground(20_000)
    done, labels = label(weights, tmp_path, *scans, env=counting)
    assert done.returncode == 1
    assert "0.bin is skipped: it has too many points" in done.stdout
    assert "1.bin is skipped: conv_map: the map has 9" in done.stdout
    assert labels[0] is labels[1] is None
    assert np.array_equal(labels[2], case["labels"])
    if "LANEWISE_UNET" not in os.environ:
        assert done.stderr.endswith(" allocations\n")
        assert done.stderr == label(weights, tmp_path, env=counting)[0].stderr


@pytest.mark.parametrize("length", [0, 5, 2000, -1])
def test_the_example_refuses_weights_that_are_cut_short(path, length):
    path.write_bytes((STORED / "unet.safetensors").read_bytes()[:length])
    done, labels = label(path, path.parent, ground(9))
    assert (done.returncode, labels) == (2, [None])
    assert done.stderr.startswith("unet: ")
