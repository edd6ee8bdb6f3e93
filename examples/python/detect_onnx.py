"""Prints the boxes that a file from `export_detector` finds in a scan. It needs onnxruntime, and no PyTorch.

    python detect_onnx.py detector.onnx SCAN.bin [--draw boxes.png]

SCAN.bin is rows of float32, with the columns that the model was exported for. Drawing needs matplotlib.
"""

import argparse

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import lanewise.onnx


def draw(points: NDArray[np.float32], boxes: NDArray[np.float32], path: str) -> None:
    """From above, with the points coloured by height. A line from each box's centre shows its heading."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.scatter(*points[:, :2].T, s=1.5, c=points[:, 2], cmap="cividis", vmin=-2, vmax=1, linewidths=0)
    outline = np.array([[0, 0], [1, 0], [1, 1], [-1, 1], [-1, -1], [1, -1], [1, 0]]) / 2
    for x, y, _, length, width, _, heading, *_ in boxes:
        corners = complex(x, y) + (outline @ [length, width * 1j]) * np.exp(1j * heading)
        axes.plot(corners.real, corners.imag, color="#d62728", linewidth=1.3)
    if len(boxes):
        low, high = boxes[:, :2].min(0) - 5, boxes[:, :2].max(0) + 5
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("scan")
    parser.add_argument("--draw", metavar="FILE.png")
    args = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(lanewise.onnx.library_path())
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    points = np.fromfile(args.scan, np.float32).reshape(-1, session.get_inputs()[0].shape[1])
    boxes, scores, labels = session.run(None, {"points": points})
    print(f"{len(boxes)} boxes: label, score, x, y, z, dx, dy, dz, heading")
    for box, score, label in zip(boxes, scores, labels, strict=True):
        print(f"{label:2} {score:.4f}", *(f"{value:9.4f}" for value in box))
    if args.draw:
        draw(points, boxes, args.draw)


if __name__ == "__main__":
    main()
