"""Scans of float32 values with no header, as the data sets' .bin files are."""

import re
from pathlib import Path

import numpy as np

from .._arrays import Array
from ._common import BadInput

_COLUMNS = range(3, 9)
_SAMPLE = 1 << 17
# In metres: more than the Earth measures. Some writers mark a missing point with the largest float32.
_FAR, _MARKER = 1e9, 1e38


def read_bin(path: Path, columns: int | None) -> Array:
    """The points as [points, columns]. Without `columns`, the values tell."""
    values, size = np.fromfile(path, "<f4"), path.stat().st_size
    if re.fullmatch(rb"[\t\r\n -~]{64}", values[1:17].tobytes()):  # The first value may hold a byte-order mark.
        raise BadInput(f"{path} is text, but a .bin holds float32 values")
    with np.errstate(invalid="ignore"):
        sample = np.nan_to_num(values[:_SAMPLE].astype(np.float64), posinf=0, neginf=0)
    # KITTI has 4, and nuScenes 5.
    columns = columns or _find_columns(sample, 5 if path.name.lower().endswith(".pcd.bin") else 4)
    coordinates = np.abs(_rows(sample, columns)[:, :3])
    if np.count_nonzero((coordinates > _FAR) & (coordinates < _MARKER)) > coordinates.size / 20:
        raise BadInput(f"{path} holds no little-endian float32 coordinates. If they are float64, save them as .npy")
    if size % (4 * columns):
        raise BadInput(
            f"{path} has {size} bytes, which is no multiple of {4 * columns}, the size of a point of {columns} "
            "float32 values: it is cut short, or needs --columns"
        )
    return _rows(values, columns)


def _rows(values: Array, columns: int) -> Array:
    return values[: len(values) // columns * columns].reshape(-1, columns)


def _find_columns(values: Array, usual: int) -> int:
    """Columns differ in sign, in size and in being whole. Only the right width and its multiples keep them apart."""
    if len(values) < max(_COLUMNS):
        return usual
    traits = (values < 0, np.log10(1 + np.abs(values)) / 2, values == values.round())
    contrast: dict[int, float] = {
        columns: sum(_rows(trait, columns).mean(axis=0).var() for trait in traits) for columns in _COLUMNS
    }
    # By chance alone, each column adds about this much.
    chance = sum(trait.var() for trait in traits) / len(values)
    best = max(contrast.values())
    if best - contrast[usual] <= 40 * chance:
        return usual
    widths: list[int] = [usual, *_COLUMNS]
    return next(columns for columns in widths if contrast[columns] >= 0.75 * best)
