"""Runs CenterPoint's sparse encoder on a LiDAR scan, and draws the scan and the encoder's output from above.

    python centerpoint.py [SCAN.bin] [--weights ENCODER.pt] [--out FILE.png]

Without a scan it generates one, and without weights they are random. The picture needs Pillow.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import lanewise.torch
from lanewise.torch import spconv  # was: import spconv.pytorch as spconv

VOXEL_SIZE = (0.1, 0.1, 0.2)
POINT_RANGE = (-51.2, -51.2, -5.0, 51.2, 51.2, 3.0)
SHAPE = (41, 1024, 1024)  # one spare plane, with which 40 planes end as 2 and not 1
COLUMNS = 5  # x, y, z, intensity, ring


def block(conv: spconv.conv.SparseConvolution) -> spconv.SparseSequential:
    return spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels, eps=1e-3), nn.ReLU())


class Residual(spconv.SparseModule):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = block(spconv.SubMConv3d(channels, channels, 3, bias=False))
        self.body.add(spconv.SubMConv3d(channels, channels, 3, bias=False))
        self.body.add(nn.BatchNorm1d(channels, eps=1e-3))

    def forward(self, x: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        out = self.body(x) + x
        return out.replace_feature(out.features.relu())


class CenterPointEncoder(nn.Module):
    """Points [N, 5] to a bird's-eye feature map [1, 256, 128, 128]."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = spconv.SparseSequential()
        for conv in (
            spconv.SubMConv3d(COLUMNS, 16, 3, bias=False),
            spconv.SparseConv3d(16, 32, 3, 2, 1, bias=False),
            spconv.SparseConv3d(32, 64, 3, 2, 1, bias=False),
            spconv.SparseConv3d(64, 128, 3, 2, (0, 1, 1), bias=False),
        ):
            for module in (block(conv), Residual(conv.out_channels), Residual(conv.out_channels)):
                self.layers.add(module)
        self.layers.add(block(spconv.SparseConv3d(128, 128, (3, 1, 1), (2, 1, 1), bias=False)))

    def forward(self, points: Tensor) -> Tensor:
        means, cells, _ = lanewise.torch.voxelize(points, VOXEL_SIZE, POINT_RANGE, 10, 120_000, mean=True)
        indices = nn.functional.pad(cells, (1, 0))  # the batch index, 0
        out: spconv.SparseConvTensor = self.layers(spconv.SparseConvTensor(means, indices, SHAPE, 1))
        return out.dense().flatten(1, 2)


def generated_scan() -> Tensor:
    """What 32 spinning beams see of a street, 24 m wide, from 1.8 m above it."""
    pitch, yaw = torch.meshgrid(torch.linspace(-0.5, 0.1, 32), torch.linspace(0, 2 * torch.pi, 1080), indexing="ij")
    rays = torch.stack([pitch.cos() * yaw.cos(), pitch.cos() * yaw.sin(), pitch.sin()], -1).flatten(0, 1)
    distance = torch.minimum(1.8 / (-rays[:, 2]).clamp(min=1e-3), 12 / rays[:, 1].abs())
    return nn.functional.pad(rays * distance[:, None], (0, COLUMNS - 3))


def draw(points: Tensor, features: Tensor, path: Path) -> None:
    """The points on the left and the length of each feature vector on the right, with y upwards."""
    from PIL import Image  # the encoder can be imported without it

    cells = lanewise.torch.dynamic_voxelize(points, VOXEL_SIZE, POINT_RANGE).long()
    _, y, x = cells[cells[:, 0] >= 0].T
    scan = torch.zeros(*SHAPE[1:], 3)
    scan[y, x] = 1

    length = features[0].norm(dim=0)
    # Ranks spread the colours evenly, whatever the weights' scale.
    levels, rank = length.unique(return_inverse=True)
    heat = nn.functional.interpolate((rank / len(levels))[None, None], SHAPE[1:])[0, 0, :, :, None]
    colours = (heat * torch.tensor([2.0, 1.0, 0.2]) + (heat > 0) * torch.tensor([0.0, 0.0, 0.3])).clamp(max=1)
    Image.fromarray((torch.cat([scan, colours], 1).flip(0) * 255).byte().numpy()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scan", nargs="?", type=Path, help=f"float32 rows of {COLUMNS}, as in nuScenes")
    parser.add_argument("--weights", type=Path, help="a state dict of CenterPointEncoder")
    parser.add_argument("--out", type=Path, default=Path("centerpoint.png"))
    args = parser.parse_args()

    try:
        points = torch.from_numpy(np.fromfile(args.scan, "<f4").reshape(-1, COLUMNS)) if args.scan else generated_scan()
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.scan} as float32 rows of {COLUMNS}: {error}")
    torch.manual_seed(0)
    model = CenterPointEncoder().eval()
    if args.weights:
        model.load_state_dict(torch.load(args.weights, map_location="cpu", weights_only=True))
    with torch.inference_mode():
        features = model(points)
    draw(points, features, args.out)
    print(f"{len(points)} points of {args.scan or 'a generated scan'} -> {list(features.shape)}, drawn in {args.out}")


if __name__ == "__main__":
    main()
