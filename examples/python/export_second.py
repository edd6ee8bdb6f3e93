"""Exports SECOND's sparse encoder to ONNX, and runs the file in ONNX Runtime.

    python export_second.py [SCAN.bin] [--weights ENCODER.pt] [--out FILE.onnx]

The file takes `points` [N, 4] and gives `dense` [1, 256, 200, 176]. Without a scan this generates one, and without
weights they are random.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

import lanewise.onnx
import lanewise.torch
from lanewise.torch import spconv

VOXEL_SIZE = (0.05, 0.05, 0.1)
POINT_RANGE = (0.0, -40.0, -3.0, 70.4, 40.0, 1.0)
SHAPE = (41, 1600, 1408)
COLUMNS = 4  # x, y, z, intensity


class SecondEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        convs: list[spconv.conv.SparseConvolution] = [
            spconv.SubMConv3d(COLUMNS, 16, 3, bias=False),
            spconv.SubMConv3d(16, 16, 3, bias=False),
        ]
        for before, after, padding in (16, 32, (1, 1, 1)), (32, 64, (1, 1, 1)), (64, 64, (0, 1, 1)):
            convs.append(spconv.SparseConv3d(before, after, 3, 2, padding, bias=False))
            convs += [spconv.SubMConv3d(after, after, 3, bias=False) for _ in range(2)]
        convs.append(spconv.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False))
        self.layers = spconv.SparseSequential()
        for conv in convs:
            self.layers.add(spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels, eps=1e-3), nn.ReLU()))

    def forward(self, points: Tensor) -> Tensor:
        means, cells, _ = lanewise.torch.voxelize(points, VOXEL_SIZE, POINT_RANGE, 5, 40_000, mean=True)
        indices = nn.functional.pad(cells, (1, 0))  # the batch index, 0
        out: spconv.SparseConvTensor = self.layers(spconv.SparseConvTensor(means, indices, SHAPE, 1))
        return out.dense().flatten(1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scan", nargs="?", type=Path, help=f"float32 rows of {COLUMNS}, as in KITTI")
    parser.add_argument("--weights", type=Path, help="a state dict of SecondEncoder")
    parser.add_argument("--out", type=Path, default=Path("second.onnx"))
    args = parser.parse_args()
    road = np.random.default_rng(0).uniform((0, -10, -1.8, 0), (20, 10, -1.7, 1), (16_000, COLUMNS)).astype(np.float32)
    try:
        scan = np.fromfile(args.scan, "<f4").reshape(-1, COLUMNS) if args.scan else road
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.scan} as float32 rows of {COLUMNS}: {error}")

    torch.manual_seed(0)
    model = SecondEncoder().eval()
    if args.weights:
        model.load_state_dict(torch.load(args.weights, map_location="cpu", weights_only=True))
    # The example's values and its number of points do not reach the file.
    lanewise.onnx.export(model, (torch.zeros(100, COLUMNS),), args.out, output_names=["dense"])

    # These four lines are all that a deployment needs.
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(lanewise.onnx.library_path())
    session = onnxruntime.InferenceSession(args.out, options, providers=["CPUExecutionProvider"])
    (dense,) = session.run(["dense"], {"points": scan})

    with torch.inference_mode():
        expected = model(torch.from_numpy(scan)).numpy()
    print(f"{args.out}: {len(scan)} points of {args.scan or 'a generated scan'} -> {list(dense.shape)}")
    print(f"largest value {expected.max():.3g}, largest difference from PyTorch {np.abs(dense - expected).max():.3g}")


if __name__ == "__main__":
    main()
