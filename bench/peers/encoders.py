"""SECOND and CenterPoint from points to the dense map, and the voxelizer that starts them."""

import itertools
import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import lanewise
import lanewise.torch
import lanewise.torch.spconv.utils

from . import installed, native, timing
from .figures import Figure, against_peak, against_peers
from .timing import agree

POOL_THREADS = 16


class Frame:
    """The C encoder's model, parameters and scan."""

    def __init__(self, name: str, scan: str) -> None:
        self.job = native.job(f"encoder/{name.lower()}")
        self.model = native.ffi.addressof(native.bridge, f"{name.lower()}_model")
        self.layers = list(itertools.takewhile(lambda layer: layer.window, self.model.layers))
        self.parameters = native.ffi.cast("encoder_parameters *", self.job.c.args)[0 : len(self.layers)]
        self.scan = getattr(native.bridge, f"{scan}_scan")()
        self.points = native.view(self.scan.points, self.scan.num_points, self.scan.columns)
        self.grid = list(self.model.voxel_size), list(self.model.point_range)
        depth, height, width = lanewise.torch.spconv.utils.PointToVoxel(*self.grid, 3, 1, 1).grid_size
        self.shape = [depth + 1, height, width]
        self.num_voxels = len(self.cells())

    def cells(self) -> Tensor:
        return lanewise.torch.voxelize(self.points, *self.grid, 1, self.model.max_voxels)[1]

    def needed_bytes(self) -> tuple[int, int]:
        """The largest layer's input and output features, and all maps at two int32 a pair."""
        indices, shape = nn.functional.pad(self.cells(), (1, 0)).numpy(), self.shape
        channels, features, pairs = self.model.columns, 0, {}
        for layer in self.layers:
            window = layer.window
            subm = window.kind == native.bridge.LW_CONV_SUBMANIFOLD
            steps = {} if subm else {"stride": list(window.stride), "padding": list(window.padding)}
            m = lanewise.conv_map(indices, shape, list(window.kernel_size), subm=subm, **steps)
            pairs[tuple(shape), subm] = m.num_pairs
            features = max(features, 4 * (len(indices) * channels + len(m.out_indices) * layer.channels))
            indices, shape, channels = m.out_indices, m.out_shape, layer.channels
        return features, 8 * sum(pairs.values())


class Encoder(nn.Module):
    """The same code on either library. Each stage's submanifold layers share a map."""

    def __init__(self, library: Any, frame: Frame) -> None:
        super().__init__()
        self.sparse_tensor, self.shape = library.SparseConvTensor, frame.shape
        self.residuals = [bool(layer.residual) for layer in frame.layers]
        # spconv clears room for `max_voxels` in each call, so it gets no more than the frame needs.
        limits = frame.model.columns, frame.num_voxels, frame.model.max_points
        self.voxelizer = library.utils.PointToVoxel(*frame.grid, *limits)
        self.blocks = nn.ModuleList()
        channels, stage = frame.model.columns, 0
        for layer, parameters in zip(frame.layers, frame.parameters, strict=True):
            window = layer.window
            sizes = channels, layer.channels, list(window.kernel_size)
            if window.kind == native.bridge.LW_CONV_SUBMANIFOLD:
                conv = library.SubMConv3d(*sizes, bias=False, indice_key=f"stage{stage}")
            else:
                conv = library.SparseConv3d(*sizes, list(window.stride), list(window.padding), bias=False)
                stage += 1
            channels = layer.channels
            norm = nn.BatchNorm1d(channels)
            norm.running_var -= norm.eps  # so that its weight is the whole scale
            conv.weight.data.copy_(native.view(parameters.weight, *conv.weight.shape))
            norm.weight.data.copy_(native.view(parameters.scale, channels))
            norm.bias.data.copy_(native.view(parameters.bias, channels))
            self.blocks.append(library.SparseSequential(conv, norm, *([] if layer.residual else [nn.ReLU(True)])))
        self.eval()

    @torch.no_grad()
    def forward(self, points: Tensor) -> Tensor:
        voxels, cells, counts = self.voxelizer(points)
        means = voxels.sum(1) / counts[:, None]
        before = x = self.sparse_tensor(means, nn.functional.pad(cells, (1, 0)), self.shape, 1)
        for residual, block in zip(self.residuals, self.blocks, strict=True):
            out = block(x)
            if residual:
                out = out.replace_feature(out.features.add_(before.features).relu_())
            before, x = x, out
        return x.dense().flatten(1, 2)


def encoders() -> Iterator[Figure]:
    for name, scan in (("SECOND", "kitti"), ("CenterPoint", "nuscenes")):
        frame = Frame(name, scan)
        yield against_peak(f"{name}, C encoder", frame.job, None)
        ours = partial(Encoder(lanewise.torch.spconv, frame), frame.points)
        agree(f"{name}: the C encoder", ours().flatten(), frame.job.result(frame.job.run()))
        peers = {"spconv": partial(Encoder(installed.spconv, frame), frame.points)} if installed.spconv else {}
        yield against_peers(f"{name}, from PyTorch", ours, peers, None)

        held = native.encoder_working_bytes(frame.job, frame.model, frame.scan)
        features, maps = frame.needed_bytes()
        note = f"holds {held / 1e6:.1f} MB; features {features / 1e6:.1f} MB, maps {maps / 1e6:.1f} MB"
        measure = "memory less maps, over the largest layer's features"
        yield Figure(f"{name}, C encoder", measure, (held - maps) / features, note=note)


def outside_pool() -> Iterator[Figure]:
    for work, job in (
        ("SECOND, C encoder", native.job("encoder/second").c),
        ("CenterPoint, C encoder", native.job("encoder/centerpoint").c),
        ("U-Net, KITTI scan", native.bridge.unet_job()),
    ):
        # The first run allocates.
        _, *shares = (
            native.bridge.share_outside_pool(job, POOL_THREADS) for _ in range(1 + timing.effort.least_rounds)
        )
        yield Figure(work, f"time outside a pool of {POOL_THREADS}", 100 * statistics.median(shares), "%", at_most=2)


def _spconv_voxels(generator: Any, points: Any) -> list[Tensor]:
    return [torch.from_numpy(result.numpy_view()) for result in generator.point_to_voxel(points)]


def voxelize() -> Iterator[Figure]:
    for case, label in (("kitti", "KITTI"), ("dense", "dense scan")):
        args = native.job(f"voxelize/{case}").args
        points = native.view(args.points, args.num_points, args.channels)
        grid = list(args.voxel_size), list(args.point_range)
        limits = args.channels, int(native.view(args.num_voxels, 1, dtype=int)), args.max_points
        peers = {}
        if installed.spconv:
            from cumm import tensorview
            from spconv.utils import Point2VoxelCPU3d

            # Its C++ class, which returns views where PointToVoxel makes copies.
            generator = Point2VoxelCPU3d(*grid, *limits)
            peers["spconv"] = partial(_spconv_voxels, generator, tensorview.from_numpy(points.numpy()))
        ours = partial(lanewise.torch.voxelize, points, *grid, args.max_points, limits[1])
        yield against_peers(f"voxelize, {label}", ours, peers, None)
