"""LiDAR scans for `lanewise bench`."""

import re
from pathlib import Path

from .._arrays import Array, dtype_name
from ._bin import read_bin
from ._common import BadInput
from ._files import Source, as_numbers
from ._pcd import read_pcd

_READ = (".bin", ".npy", ".pcd")
# How each format starts, which says more than a file's name.
_STARTS = {
    ".npy": rb"\x93NUMPY",
    ".pcd": rb"(?i)(\xef\xbb\xbf)?\s*(#[^\n]*\n\s*)*(VERSION|FIELDS|COLUMNS)\s",
    "a PLY file": rb"ply\r?\n",
    "a LAS or LAZ file": rb"LASF",
    "a zip or .npz archive": rb"PK\x03\x04",
}


def read_scan(path: Path, columns: int | None = None) -> Array:
    """The points as [points, 3], in the file's own type. `columns` is the floats per point of a .bin."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise BadInput(f"{path} is empty")
    suffix = path.suffix.lower()
    kind = next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), suffix)
    if kind not in _READ:
        what = f"{path} is {kind}, but" if kind in _STARTS else f"{path}:"
        raise BadInput(f"{what} a scan must be a .bin, .npy or .pcd file")
    if kind == ".bin":
        return read_bin(path, columns)[:, :3]
    if columns:
        raise BadInput(f"--columns is for a .bin, and {path} is a {kind} file, which states its own")
    return _read_npy(path)[:, :3] if kind == ".npy" else read_pcd(path)


def _read_npy(path: Path) -> Array:
    points = Source(path).load()
    if points.ndim != 2 or points.shape[1] < 3:
        raise BadInput(
            f"{path} holds {dtype_name(points.dtype)} {list(points.shape)}, but a scan is [points, 3 or more]"
        )
    if len(points) <= 5 and points.shape[1] > 16:
        raise BadInput(f"{path} has the shape {list(points.shape)}, but a scan has a row for each point: transpose it")
    return as_numbers(points)
