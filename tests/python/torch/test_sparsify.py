"""A sparsified model gives what the model gives, whatever is done with its tensors, and skips the empty space."""

import contextlib
import copy
import ctypes
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from bev_models import Network, Pillars, Voxels, block, scene, seeded
from spconv_cases import Calls, UNet, sparse, voxels
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from lanewise.torch import sparsify, spconv
from lanewise.torch._frozen.rows import Rows


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(1)


def assert_same(results, expected):
    for result, wanted in zip(tree_leaves(results), tree_leaves(expected), strict=True):
        assert type(result) is torch.Tensor
        assert result.is_contiguous() == wanted.is_contiguous()
        largest = wanted.nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
        assert_close(result, wanted, rtol=0, atol=2e-5 * largest, equal_nan=True)


def calls_of(model, *inputs):
    with torch.no_grad(), Calls() as calls:
        results = sparsify(model)(*inputs)
    with torch.no_grad():
        assert_same(results, model(*inputs))
    return calls


def test_batches_sizes_and_scenes_from_empty_to_full():
    model = seeded(Network())
    frozen = sparsify(model)
    for batch, height, width, share in (
        *((2, 22, 26, share) for share in (0, 0.03, 1)),
        *((1, 40, 8, 0.1), (3, 4, 4, 0.5), (0, 4, 4, 0)),
    ):
        x = scene(batch, 16, height, width, share)
        assert_same(frozen(x), model(x))
        x = x.contiguous(memory_format=torch.channels_last)
        assert_same(frozen(x), model(x))


def test_the_work_follows_the_scene_and_not_the_map():
    def rows(side):
        x = F.pad(torch.randn(1, 16, 2, 2), [side] * 4)
        return sum(len(args[4]) for name, args in calls_of(seeded(Network()), x).calls if "palette_conv" in name)

    assert rows(25) == rows(61) < 4000


@pytest.mark.parametrize("rows", [0, 1, 90])
@pytest.mark.parametrize("kind", [Pillars, Voxels])
def test_a_detector_makes_no_dense_map_and_folds_its_norms(kind, rows):
    calls = calls_of(seeded(kind()), *kind.scan(rows))
    if rows:
        assert not calls.count("convolution") + calls.count("batch_norm")
        assert calls.count("to_dense_backward") == (kind is Pillars)  # of the points, and none of the map
    if kind is Voxels:
        assert [args[-3] for name, args in calls.calls if "frozen_conv" in name] == [True, True, True, False]


def test_every_kind_of_sparse_layer():
    assert calls_of(UNet().eval(), *voxels()).count("frozen_conv") == 8


class Then(nn.Module):
    def __init__(self, use):
        super().__init__()
        self.use, self.first = use, block(nn.Conv2d(16, 16, 3, 1, 1))
        self.second, self.third = nn.Conv2d(16, 16, 3, 1, 2, 2), nn.Conv2d(16, 4, (1, 2))

    def forward(self, x):
        a = self.first(x)
        b = self.second(a)
        result = self.use(a, b)
        return result, self.third(a), self.third(b)


def written_through(view):
    return lambda a, b: view(b).mul_(-2)


def read_as_cpp_does(x):
    with torch._C.DisableTorchFunctionSubclass():
        count = x.numel()
        return torch.tensor((ctypes.c_float * count).from_address(x.data_ptr()))


def last(x):
    return x.permute(0, 2, 3, 1)


def ramp(*shape):
    return torch.linspace(1, 2, torch.Size(shape).numel()).view(shape)


def with_weights_that_change(a, _b):
    weight, bias = ramp(16, 16, 1, 1), ramp(16)
    return F.conv2d(a, weight, bias), F.conv_transpose2d(a, weight, bias), weight.zero_(), bias.zero_()


class Levels(list):
    pass


SERVED = {
    "cat of views": lambda a, b: torch.cat([last(a), last(b)], -1),
    "cat in a new layout": lambda a, b: F.conv2d(
        last(torch.cat([a, b], 1)).contiguous().permute(0, 3, 1, 2), ramp(4, 32, 1, 1)
    ),
    "norm of a view": lambda a, b: F.batch_norm(b.permute(0, 1, 3, 2), ramp(16), ramp(16)),
    "weights that change": with_weights_that_change,
    "add": lambda a, b: (a + b).relu() + a,
    "add in place": lambda a, b: b.add_(a).relu_() is b,
    "add to itself": lambda a, b: b.add_(b),
    "rectify a view": lambda a, b: b.permute(0, 3, 2, 1).relu_(),
    "activations": lambda a, b: F.gelu(F.leaky_relu(b, 0.3, True)) + F.silu(a) + F.hardtanh(b, -0.1, 0.2).contiguous(),
    "pad and crop": lambda a, b: (F.pad(b, (2, -1, 0, 3)), F.pad(a, (1, 1))),
    "nearest": lambda a, b: (F.interpolate(b, scale_factor=2), F.interpolate(a, (7, 50), mode="nearest")),
    "cat, then a write": lambda a, b: (torch.cat((a, b), -3), b.relu_()),
    "per channel": lambda a, b: (b * (c := torch.arange(16.0)[:, None, None]) + c[None]).to(torch.float32),
    "dropout": lambda a, b: F.dropout(b, 0.5, False),
}
PLAIN = {
    "write": written_through(lambda b: b),
    "write a slice": written_through(lambda b: b[:, 3:, 5]),
    "write a permutation": written_through(lambda b: b.permute(0, 2, 3, 1)),
    "write a copy": written_through(lambda b: b.permute(0, 2, 3, 1).contiguous()),
    "write what is no copy": lambda a, b: (x := F.conv2d(a, ramp(1, 16, 1, 1)), last(x).contiguous().neg_()),
    "set as data": lambda a, b: (x := torch.ones(1), setattr(x, "data", b), x + 0),
    "subclass of list": lambda a, b: torch.cat(Levels([a, b])),
    "transform": lambda a, b: torch.vmap(lambda weight: F.conv2d(b, weight))(ramp(2, 3, 16, 1, 1)),
    "write the source": lambda a, b: a.zero_(),
    "set": lambda a, b: b.__setitem__((0, 1), 7),
    "change the shape": lambda a, b: (x := a + b, x.unsqueeze_(0))[0],
    "flat view": lambda a, b: b.view(2, -1),
    "other add": lambda a, b: (b + 1, b + a[:1], torch.add(a, b, alpha=2), b + torch.ones(b.shape)),
    "other broadcast": lambda a, b: (b * torch.arange(27.0), a + torch.arange(2.0).view(2, 1, 1, 1), b * a),
    "other cat": lambda a, b: (torch.cat([a, b]), torch.cat([a, torch.ones(b.shape)], 1), torch.stack([a, b])),
    "other pad": lambda a, b: (F.pad(b, (1, 1), value=2), F.pad(a, (1, 1, 1, 1), "reflect")),
    "other norm": lambda a, b: (F.batch_norm(b, None, None, training=True), F.group_norm(a, 2)),
    "pool": lambda a, b: (F.max_pool2d(b, 2), F.interpolate(a, scale_factor=2, mode="bilinear"), b.max(1), a.max()),
    "numpy": lambda a, b: torch.tensor(b.detach().numpy()),
    "copy": lambda a, b: copy.deepcopy(b),
    "extension": lambda a, b: read_as_cpp_does(b),
}


@pytest.mark.parametrize("name", [*SERVED, *PLAIN])
def test_what_a_model_may_do_with_a_map(name):
    use = (SERVED | PLAIN)[name]
    model = seeded(Then(lambda a, b: [x for x in tree_leaves(use(a, b)) if isinstance(x, torch.Tensor)]))
    calls = calls_of(model, scene())
    assert name in PLAIN or calls.count("palette_conv") >= 4


@pytest.mark.parametrize(
    "use",
    [
        lambda x: F.batch_norm(x, ramp(1), ramp(1)),
        lambda x: F.batch_norm(x, None, None),
        lambda x: F.conv2d(x, ramp(4, 15, 1, 1)).shape,
        lambda x: F.batch_norm(F.conv2d(x, ramp(4, 16, 1, 1), ramp(1)), ramp(4), ramp(4)),
        lambda x: F.conv2d(x, ramp(4, 16, 1, 1), stride=(1, 2, 1)),
        lambda x: F.conv_transpose2d(x, ramp(15, 4, 1, 1)).shape,
    ],
)
def test_what_pytorch_refuses_is_refused(use):
    model = seeded(Then(lambda a, b: use(a)))
    for each in model, sparsify(model):
        with pytest.raises((RuntimeError, ValueError)):
            each(scene())


def test_memory_that_is_not_there_yet_is_never_read():
    model = seeded(Then(lambda a, b: torch.from_dlpack(torch._C._to_dlpack(b)).clone()))
    with contextlib.suppress(RuntimeError):  # where PyTorch asks for the address before the sizes
        calls_of(model, scene())


def test_the_result_of_a_part_may_become_the_data_of_a_tensor():
    model, x, kept = nn.Sequential(nn.Conv2d(16, 4, 3)), scene(), torch.ones(1)
    kept.data = sparsify(model)[0](x)
    assert kept.ndim == 4
    assert_same(kept, model(x))


def test_a_lazy_layer_is_left():
    model, lazy = nn.Sequential(nn.Conv2d(16, 4, 3)), nn.Sequential(nn.LazyConv2d(4, 3))
    lazy.load_state_dict(model.state_dict())
    assert_same(sparsify(lazy)(x := scene()), model(x))


def test_a_write_to_an_input_after_its_layer_is_not_seen():
    class Overwrites(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = spconv.SubMConv3d(4, 4, 3)

        def forward(self):
            first = self.conv(x := sparse())
            second = self.conv(first, x)
            x.features.zero_(), first.features.zero_()
            return second.features

    calls_of(Overwrites())


def test_nan_stays_in_its_windows_and_its_item():
    x = scene(height=40, width=40, share=0.3)
    x[0, 3, 20, 20] = torch.nan
    calls_of(seeded(Network()), x)


def test_printing_shows_what_was_converted():
    kept = (
        nn.Conv2d(8, 8, 3, groups=2),
        nn.Conv2d(8, 8, 3, 1, 1, padding_mode="circular"),
        nn.ConvTranspose2d(8, 8, 3, 2),
    )
    model = nn.Sequential(nn.Conv2d(16, 8, 3), *kept)
    assert [line.split()[1].partition("(")[0] for line in str(sparsify(model)).splitlines()[1:-1]] == [
        *("SparsifiedConv2d", "Conv2d", "Conv2d", "ConvTranspose2d")
    ]
    assert "Sparsified" not in str(model)
    assert model.training
    assert model[0].weight.requires_grad
    calls_of(model, scene())
    with pytest.raises(TypeError, match="model is a dict"):
        sparsify({})


def test_a_full_map_stays_with_pytorch_unless_it_gains():
    for kernel, served in (1, 0), (3, 1):
        assert calls_of(nn.Conv2d(16, 8, kernel), scene(share=1)).count("palette_conv") == served


def test_what_it_cannot_serve_runs_as_before():
    model, x = seeded(Network()), scene(width=26)
    frozen = sparsify(model)
    with torch.autocast("cpu"):
        assert_close(frozen(x), model(x))
    assert_close(*(torch.autograd.grad(each(x.requires_grad_())[1].sum(), x) for each in (frozen, model)))
    x = x.detach()
    assert_same(torch.jit.trace(frozen, x)(x), model(x))
    assert_same(torch.compile(frozen, backend="eager")(x), model(x))
    assert_same(frozen.double()(x.double()), model.double()(x.double()))


def test_new_weights_are_packed_anew():
    model, x = seeded(Network()), scene(width=26)
    with torch.inference_mode():
        frozen = sparsify(model)
        frozen(x)
    model.scores.weight.data[1, 1] += 1
    frozen.load_state_dict(model.state_dict())
    assert_same(frozen(x), model(x))
    for each in frozen, model:
        each.boxes[1].weight.data.neg_()
    assert_same(frozen(x), model(x))


def test_a_result_is_that_of_the_weights_that_made_it():
    model, x = seeded(nn.ModuleList([nn.Conv2d(16, 4, 3), spconv.SubMConv3d(4, 4, 3)])), (scene(), sparse())
    frozen = sparsify(model)
    dense, rows = frozen[0](x[0]), frozen[1](x[1]).features
    frozen.load_state_dict({name: value + 1 for name, value in model.state_dict().items()})
    assert_same((dense + 0, rows + 0), (model[0](x[0]), model[1](x[1]).features))


@torch.inference_mode()
def test_weights_that_count_no_writes_are_packed_anew():
    model, x = nn.Conv2d(16, 8, 3), scene()
    frozen = copy.deepcopy(sparsify(model))
    frozen(x)
    model.weight[0, 1] += 1
    frozen.load_state_dict(model.state_dict())
    assert_same(frozen(x), model(x))


def test_threads_compute_side_by_side():
    both = threading.Barrier(2, timeout=10)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda _: Rows(lambda *_: both.wait()).values, range(2))) == [0, 1]


def test_a_data_set_is_not_copied():
    model = nn.Sequential(nn.Conv2d(16, 8, 3))
    model[0].dataset = torch.utils.data.TensorDataset(torch.ones(3))
    assert sparsify(model)[0].dataset is model[0].dataset


def test_scripted_parts_are_left():
    part = torch.jit.script(seeded(block(nn.Conv2d(16, 16, 3))))
    for model in part, nn.Sequential(nn.Conv2d(16, 16, 3), part):
        assert_same(sparsify(model)(x := scene()), model(x))


def test_a_model_that_keeps_its_results():
    model, x = seeded(Network()), scene(width=26)
    model.last = model(x)
    frozen = sparsify(model)
    with torch.inference_mode():
        frozen.last = frozen.fine(x)
    assert_close(frozen.last + 0, model.fine(x))
    assert_same(sparsify(frozen)(x), model(x))


@pytest.mark.parametrize("kind", [Pillars, Voxels])
def test_pickling(kind):
    model, file = seeded(kind()), io.BytesIO()
    torch.save(sparsify(model), file)
    file.seek(0)
    loaded, inputs = torch.load(file, weights_only=False), kind.scan(30)
    assert str(loaded) == str(sparsify(model))
    assert_same(loaded(*inputs), model(*inputs))


@pytest.mark.skipif(torch.__version__ < "2.8", reason="older exporters need guards on the number of rows")
@pytest.mark.parametrize("kind", [Pillars, Voxels])
def test_an_exported_program_serves_any_scan(kind):
    model, rows = seeded(kind()), {0: torch.export.Dim.AUTO}
    program = torch.export.export(sparsify(model), kind.scan(30), dynamic_shapes=(rows, rows), strict=False)
    assert "palette_conv" in str(program.graph)
    assert "aten.conv" not in str(program.graph)
    inputs = kind.scan(70)
    assert_same(program.module()(*inputs), model(*inputs))
