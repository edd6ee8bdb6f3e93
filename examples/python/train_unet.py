"""Trains a small sparse U-Net to tell each point's height above the ground, and scores it in fp32, bf16 and int8.

    python train_unet.py SCAN

SCAN is a .npy of points, or a .bin of float32 with --columns to a point. The network sees only the shapes around a
point, and not where it is. It learns from three quarters of the scan, and is scored on the fourth.
"""

import argparse
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import lanewise.onnx
import lanewise.torch as lt
from lanewise.torch import spconv

VOXEL_SIZE, POINT_RANGE, GRID = [0.2] * 3, [-51.2, -51.2, -6.4, 51.2, 51.2, 6.4], [64, 512, 512]
HEIGHTS = [0.3, 1.0, 2.0]  # in metres, between the classes
WIDTHS = [16, 32, 48, 64]
NO_LIMIT = 2**30  # on the points in a voxel, or on voxels


def layer(conv: spconv.conv.SparseConvolution) -> nn.Module:
    return spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels), nn.ReLU())


class Residual(spconv.SparseModule):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = layer(spconv.SubMConv3d(width, width, 3, bias=False))
        self.second = spconv.SparseSequential(spconv.SubMConv3d(width, width, 3, bias=False), nn.BatchNorm1d(width))

    def forward(self, x: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        return x.replace_feature((self.second(self.first(x)).features + x.features).relu())


class Level(spconv.SparseModule):
    """One resolution, and within it the coarser ones."""

    def __init__(self, width: int, *coarser: int) -> None:
        super().__init__()
        self.block = Residual(width)
        self.coarser = None
        if coarser:
            key = str(len(coarser))
            self.coarser = spconv.SparseSequential(
                layer(spconv.SparseConv3d(width, coarser[0], 2, 2, bias=False, indice_key=key)),
                Level(*coarser),
                layer(spconv.SparseInverseConv3d(coarser[0], width, 2, key, bias=False)),
            )
            self.merge = layer(spconv.SubMConv3d(2 * width, width, 3, bias=False))

    def forward(self, x: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        x = self.block(x)
        if self.coarser is not None:
            x = self.merge(x.replace_feature(torch.cat([x.features, self.coarser(x).features], 1)))
        return x


class UNet(nn.Module):
    """From points [N, 3] to their classes' logits, which are -inf outside POINT_RANGE."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = spconv.SparseSequential(
            layer(spconv.SubMConv3d(4, WIDTHS[0], 3, bias=False)),
            Level(*WIDTHS),
            spconv.SubMConv3d(WIDTHS[0], len(HEIGHTS) + 1, 1),
        )

    def forward(self, points: Tensor) -> Tensor:
        grid = VOXEL_SIZE, POINT_RANGE
        means, cells, _, rows = lt.voxelize(points, *grid, NO_LIMIT, NO_LIMIT, mean=True, return_rows=True)
        within = (means - torch.tensor(POINT_RANGE[:3])) / torch.tensor(VOXEL_SIZE) - cells.flip(1) - 0.5
        x = spconv.SparseConvTensor(F.pad(within, (0, 1), value=1), F.pad(cells, (1, 0)), GRID, 1)
        return spconv.utils.gather_features_by_pc_voxel_id(self.layers(x).features, rows, -math.inf)


class Labeller(nn.Module):
    """From points to their classes, or -1 outside POINT_RANGE."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, points: Tensor) -> Tensor:
        logits: Tensor = self.model(points)
        return logits.argmax(1).where(logits[:, 0] > -math.inf, -1)


def labelled(scan: Tensor) -> tuple[Tensor, Tensor]:
    """The points within reach, and their classes. The ground is the lowest point of the 5 by 5 metres around each."""
    points = scan[(scan[:, :2].norm(dim=1) < 50) & (scan[:, 2].abs() < 6)]
    x, y = (points[:, :2] + 50).long().T
    depths = torch.full((100 * 100,), -math.inf).scatter_reduce(0, x * 100 + y, -points[:, 2], "amax")
    ground = -F.max_pool2d(depths.view(1, 100, 100), 5, 1, 2)[0, x, y]
    return points, torch.bucketize(points[:, 2] - ground, torch.tensor(HEIGHTS))


def crop(points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """What is near some point, turned and raised at random."""
    near = (points[:, :2] - points[torch.randint(len(points), ()), :2]).norm(dim=1) < 12
    angle = torch.rand(()).item() * 2 * math.pi
    turn = torch.tensor([[math.cos(angle), math.sin(angle), 0], [-math.sin(angle), math.cos(angle), 0], [0, 0, 1]])
    return points[near] @ turn + torch.rand(3) * 0.4, labels[near]


def train(model: nn.Module, points: Tensor, labels: Tensor, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, steps + 1)
    for _ in range(steps):
        some, truth = crop(points, labels)
        optimizer.zero_grad()
        torch.autograd.backward(F.cross_entropy(model(some), truth))
        optimizer.step()
        schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scan", metavar="SCAN")
    parser.add_argument("--columns", type=int, default=4, help="of a .bin: 4 for KITTI (default), 5 for nuScenes")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--save", metavar="FILE.pt", help="where to write the state dict")
    parser.add_argument("--export", metavar="FILE.onnx", help="where to write the model, from points to labels")
    parser.add_argument("--weights", metavar="FILE.safetensors", help="where to write the weights for ../unet.c")
    args = parser.parse_args()
    scan = np.load(args.scan) if args.scan.endswith(".npy") else np.fromfile(args.scan, "f4").reshape(-1, args.columns)
    points, labels = labelled(torch.from_numpy(scan[:, :3]).float())
    bearing = points[:, 1].atan2(points[:, 0])
    unseen = bearing > bearing.quantile(0.75)

    torch.manual_seed(0)
    model = UNet()
    train(model, points[~unseen], labels[~unseen], args.steps)
    model.eval().requires_grad_(False)
    if args.save:
        torch.save(model.state_dict(), args.save)
    if args.weights:
        lt.export_weights(model, args.weights)
    if args.export:
        lanewise.onnx.export(Labeller(model), points, args.export, output_names=["labels"])

    in_int8 = lt.quantize(model, [(points[~unseen],)])
    in_bf16 = torch.autocast("cpu", torch.bfloat16)(model.forward)
    truth = labels[unseen]
    print(f"{len(truth):,} unseen points, {truth.bincount().max() / len(truth):.1%} of them in the largest class")
    for name, predict in ("fp32", model), ("bf16", in_bf16), ("int8", in_int8):
        print(f"{name}: {(predict(points[unseen]).argmax(1) == truth).float().mean():.2%} right")


if __name__ == "__main__":
    main()
