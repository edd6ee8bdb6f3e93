"""Submanifold layers on the four levels of the dense scan."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import lanewise
import lanewise.torch

from . import installed, native
from .figures import Figure, against_limit, against_peak, against_peers, speed_up, tenfold
from .timing import agree, medians

LEVELS = range(4)
TAPS = 27
CENTRE = TAPS // 2
PEAK_SHARES = {16: 50, 32: 78, 64: 80, 128: 80}  # by channels


class Level:
    def __init__(self, level: int) -> None:
        self.job = native.job(f"sparse_conv/level-{level}")
        sites, args = native.bridge.level_sites(level), self.job.args
        self.channels = args.in_channels
        self.shape = list(sites.shape)
        self.indices = native.view(sites.indices, sites.count, 4, dtype=np.int32)
        self.features = native.view(args.features, sites.count, self.channels)
        self.weight = native.view(args.weight, self.channels, 3, 3, 3, self.channels)
        self.inputs, self.places = (torch.from_numpy(rows).long() for rows in self.build_map().pairs())
        self.matrices = self.weight.flatten(1, 3).permute(1, 2, 0).contiguous()  # [tap, in, out]
        # The centre tap pairs each row with itself, and needs no gather.
        masks = {tap: self.places % TAPS == tap for tap in range(TAPS) if tap != CENTRE}
        self.taps = [(tap, self.inputs[mask], self.places[mask] // TAPS) for tap, mask in masks.items()]

    def build_map(self) -> Any:
        return lanewise.conv_map(self.indices.numpy(), self.shape, 3, subm=True, batch_size=1)

    def layer(self, library: Any, features: Tensor) -> tuple[Any, Any]:
        """A layer, and an input that already holds its map."""
        conv = library.SubMConv3d(self.channels, self.channels, 3, bias=False, indice_key="level")
        conv.weight.data.copy_(self.weight)
        with torch.no_grad():
            mapped = conv(library.SparseConvTensor(self.features, self.indices, self.shape, 1))
        return conv, mapped.replace_feature(features)

    def forward(self, library: Any) -> Callable[[], Tensor]:
        conv, x = self.layer(library, self.features)
        conv.eval()
        return torch.no_grad()(lambda: conv(x).features)

    def backward(self, library: Any, grad_out: Tensor) -> Callable[[], Any]:
        conv, x = self.layer(library, self.features.clone().requires_grad_())
        return partial(torch.autograd.grad, conv(x).features, (x.features, conv.weight), grad_out, retain_graph=True)

    def gather_forward(self) -> Tensor:
        out = self.features @ self.matrices[CENTRE]
        for tap, inputs, outputs in self.taps:
            out.index_add_(0, outputs, self.features.index_select(0, inputs) @ self.matrices[tap])
        return out

    def gather_backward(self, grad_out: Tensor) -> tuple[Tensor, Tensor]:
        """By hand, since autograd would fill a whole gradient with zeros for each tap."""
        grad_features = grad_out @ self.matrices[CENTRE].T
        grad_weight = torch.empty_like(self.matrices)
        torch.mm(grad_out.T, self.features, out=grad_weight[CENTRE])
        for tap, inputs, outputs in self.taps:
            rows = grad_out.index_select(0, outputs)
            grad_features.index_add_(0, inputs, rows @ self.matrices[tap].T)
            torch.mm(rows.T, self.features.index_select(0, inputs), out=grad_weight[tap])
        return grad_features, grad_weight.transpose(0, 1).reshape(self.weight.shape)


def forward() -> Iterator[Figure]:
    for level in map(Level, LEVELS):
        work = f"submanifold forward, {level.channels} channels"
        yield against_peak(work, level.job, PEAK_SHARES[level.channels])
        agree(f"{work}: PyTorch", level.job.result(level.job.run()), level.gather_forward().flatten())
        peers = {"PyTorch": level.gather_forward}
        if installed.spconv:
            peers["spconv"] = level.forward(installed.spconv)
        yield against_peers(work, level.forward(lanewise.torch.spconv), peers, None)


def backward() -> Iterator[Figure]:
    for number, level in enumerate(map(Level, LEVELS)):
        work = f"submanifold backward, {level.channels} channels"
        job = native.job(f"sparse_conv_backward/level-{number}")
        seconds = medians({"lanewise": job.run(), "forward": level.job.run()})
        value = seconds["lanewise"] / seconds["forward"]
        yield Figure(work, "time over the forward", value, at_most=2.3, seconds=seconds)
        grad_out = native.view(job.args.grad_out, *level.features.shape)
        peers = {"PyTorch": partial(level.gather_backward, grad_out)}
        if installed.spconv:
            peers["spconv"] = level.backward(installed.spconv, grad_out)
        yield against_peers(work, level.backward(lanewise.torch.spconv, grad_out), peers, None)


@torch.no_grad()
def pointwise() -> Iterator[Figure]:
    spconv, rows, channels = lanewise.torch.spconv, 8000, 128
    indices = torch.nn.functional.pad(torch.arange(rows, dtype=torch.int32)[:, None], (3, 0))
    x = spconv.SparseConvTensor(torch.randn(rows, channels), indices, [1, 1, rows], 1)
    layer = spconv.SparseSequential(
        spconv.SubMConv3d(channels, channels, 1), torch.nn.BatchNorm1d(channels), torch.nn.ReLU()
    ).eval()
    weight = layer[0].weight.view(channels, channels).T.reshape(layer[0].weight.shape).numpy()
    m = lanewise.conv_map(indices.numpy(), x.spatial_shape, 1, subm=True)
    epilogue = {"scale": np.ones(channels, np.float32), "bias": layer[0].bias.numpy(), "relu": True}
    direct = partial(lanewise.sparse_conv, x.features.numpy(), weight, m, **epilogue)
    agree("1x1 layer: sparse_conv", layer(x).features, torch.from_numpy(direct()))
    seconds = medians({"lanewise": partial(layer, x), "`sparse_conv`": direct})
    value = seconds["lanewise"] / seconds["`sparse_conv`"]
    yield Figure("1x1 layer with norm and ReLU", "time over `sparse_conv`", value, at_most=1.2, seconds=seconds)


def palette() -> Iterator[Figure]:
    """A 3x3 layer on the bird's-eye map of the coarsest level, and on a batch of ten such maps."""
    level, rng = Level(3), np.random.default_rng(0)
    occupied = np.zeros((192, 192), bool)
    occupied[tuple(level.indices[:, 2:].numpy().T)] = True
    weight = lanewise.pack_weight(rng.standard_normal((64, 3, 3, 64), np.float32), winograd=True)

    def calls(batch: int) -> tuple[Callable[[], Any], ...]:
        pixels = (np.tile(occupied, (batch, 1, 1)).cumsum().reshape(batch, 192, 192) * occupied).astype(np.int32)
        number = partial(lanewise.palette_map, pixels, 3, padding=1)
        features = rng.standard_normal((pixels.max() + 1, 64), np.float32)
        return number, partial(lanewise.palette_conv, features, weight, pixels, number()[0], padding=1, winograd=True)

    for name, usual, larger in zip(("palette_map", "palette_conv"), calls(1), calls(10), strict=True):
        yield tenfold(name, usual, larger)


def kernel_map() -> Iterator[Figure]:
    work, level = "kernel map, level 0", Level(0)
    submanifold = native.job("conv_map/level-0").run()
    seconds = medians({"lanewise": submanifold, "convolution": level.job.run()})
    value = seconds["lanewise"] / seconds["convolution"]
    yield Figure(work, "time over its convolution", value, seconds=seconds)

    sides = {"lanewise": level.build_map}
    if spconv := installed.spconv:
        geometry = spconv.ConvAlgo.Native, [3] * 3, [1] * 3, [1] * 3, [1] * 3, [0] * 3
        sides["spconv"] = partial(spconv.ops.get_indice_pairs, level.indices, 1, level.shape, *geometry, subm=True)
        # It counts the taps before the centre, which the rest mirror.
        _, pairs, counts = sides["spconv"]()
        for tap, inputs, outputs in level.taps[:CENTRE]:
            theirs = pairs[:, tap, : counts[tap]].long()
            agree(
                f"{work}: spconv", torch.stack([inputs, outputs])[:, outputs.argsort()], theirs[:, theirs[1].argsort()]
            )
    yield speed_up(work, medians(sides), None)

    seconds = medians({"strided": native.job("conv_map/strided").run(), "submanifold": submanifold})
    value = seconds["strided"] / seconds["submanifold"]
    yield Figure("strided map, level 0", "time over a submanifold one", value, at_most=1.5, seconds=seconds)


def im2col() -> Iterator[Figure]:
    work, job = "`subm_conv_grad_im2col`, level 1", native.job("subm_conv_grad_im2col/level-1")
    yield against_limit(work, job, "fill", 1.5)
    for label, case in ("level 1", job), ("KITTI scan", native.job("subm_conv_grad_im2col/kitti")):
        agree(f"{case.name}: plain C", case.result(case.run()), case.result(case.plain()))
        seconds = medians({"lanewise": case.run(), "plain C": case.plain()})
        yield speed_up(f"`subm_conv_grad_im2col`, {label}", seconds, 1)
    level = Level(1)
    grad_out = native.view(job.args.grad_out, *level.features.shape)

    def index_put() -> Tensor:
        out = torch.zeros(len(grad_out), TAPS, level.channels)
        return out.index_put_((level.inputs, level.places % TAPS), grad_out.index_select(0, level.places // TAPS))

    ours = partial(lanewise.torch.subm_conv_grad_im2col, level.inputs, level.places, grad_out, 3)
    yield against_peers(work, ours, {"PyTorch": index_put}, None)


def avx2() -> Iterator[Figure]:
    if lanewise.info()["isa"] == "avx2":  # forward() has these figures
        return
    for level in LEVELS:
        work = f"submanifold forward on AVX2, {16 << level} channels"
        if "avx2" in lanewise.info()["available_isas"]:
            yield against_peak(work, native.job(f"sparse_conv/level-{level}"), None, "avx2")
        else:
            yield Figure(work, "share of peak", None, "%", note="this CPU has no AVX2")
