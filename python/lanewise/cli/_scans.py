"""LiDAR scans for `lanewise bench`, as float32 [points, 3]."""

from pathlib import Path

import numpy as np

from .._arrays import Array, dtype_name
from ._common import BadInput
from ._files import Source, as_numbers
from ._pcd import read_pcd


def read_scan(path: Path, columns: int | None = None) -> Array:
    """`columns` is the floats per point of a .bin: by default KITTI's 4, or nuScenes' 5 for a .pcd.bin."""
    suffix = path.suffix.lower()
    if suffix not in (".bin", ".npy", ".pcd"):
        raise BadInput(f"{path}: a scan must be a .bin, .npy or .pcd file")
    if columns and suffix != ".bin":
        raise BadInput(f"--columns is for a .bin, and {path} states its own")
    if not path.stat().st_size:
        raise BadInput(f"{path} is empty")
    if suffix == ".bin":
        points = _read_bin(path, columns or (5 if path.name.lower().endswith(".pcd.bin") else 4))
    else:
        points = _read_npy(path) if suffix == ".npy" else read_pcd(path)
    # What overflows float32 becomes infinite, and is dropped with the other points out of range.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(points[:, :3], np.float32)


def _read_bin(path: Path, columns: int) -> Array:
    size = path.stat().st_size
    if size % (4 * columns):
        raise BadInput(
            f"{path} has {size} bytes, which is no multiple of {4 * columns}, the size of a point of {columns} "
            "float32 values: it is cut short, or needs --columns"
        )
    return np.fromfile(path, "<f4").reshape(-1, columns)


def _read_npy(path: Path) -> Array:
    points = Source(path).load()
    if points.ndim != 2 or points.shape[1] < 3:
        raise BadInput(
            f"{path} holds {dtype_name(points.dtype)} {list(points.shape)}, but a scan is [points, 3 or more]"
        )
    if len(points) <= 5 and points.shape[1] > 16:
        raise BadInput(f"{path} has the shape {list(points.shape)}, but a scan has a row for each point: transpose it")
    return as_numbers(points)
