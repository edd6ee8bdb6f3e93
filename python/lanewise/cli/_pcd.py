"""The Point Cloud Library's files. pypcd4 decodes them, but is stricter about headers and trusts their sizes."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._arrays import Array
from ._common import BadInput

_AXES = ("x", "y", "z")
# Above the longest descriptor of the Point Cloud Library, which has 1,980.
_MAX_VALUES_PER_POINT = 4096
# LZF's longest match gives 264 bytes for 3.
_MAX_COMPRESSION = 88


def read_pcd(path: Path) -> Array:
    """The points as [points, 3]."""
    # Imported here because it takes longer than the other commands take to run.
    from pypcd4 import MetaData, PointCloud  # type: ignore[import-untyped, import-not-found, attr-defined, unused-ignore]

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            header = MetaData(**_layout(_header_lines(file)))
            body = _checked_body(header, file.read())
            records = PointCloud.from_fileobj(io.BytesIO(header.compose_header().encode() + body)).pc_data  # type: ignore[arg-type, unused-ignore]
            records = np.atleast_1d(records)
            _check_points(header, len(records))
            return np.stack([records[axis] for axis in _AXES], axis=1)
        except BadInput as error:
            raise BadInput(f"{path} {error}") from None
        except (OSError, MemoryError):
            raise
        except Exception as error:  # pypcd4 passes on whatever its parsers raise.
            cause = " ".join(map(str.strip, str(error).splitlines()[:3]))
            raise BadInput(f"{path} is not a PCD file, or is damaged: {cause}") from None


def _header_lines(file: BinaryIO) -> dict[str, list[str]]:
    """The words after each keyword, all in lower case."""
    lines: dict[str, list[str]] = {}
    while "data" not in lines:
        line = file.readline()
        if not line:
            raise BadInput("is not a PCD file: it has no DATA line")
        if words := line.decode("utf-8-sig", "replace").lower().split():
            lines[words[0]] = words[1:]
    return lines


def _layout(lines: dict[str, list[str]]) -> dict[str, Any]:
    """The header as pypcd4 wants it, with the Point Cloud Library's defaults. Other fields only take up room."""
    names = lines.get("fields") or lines.get("columns", [])
    sizes, types, counts = (
        lines.get(key, [usual] * len(names)) for key, usual in (("size", "4"), ("type", "f"), ("count", "1"))
    )
    if not len(names) == len(sizes) == len(types) == len(counts):
        raise BadInput("is damaged: FIELDS, SIZE, TYPE and COUNT differ in length")
    if any([int(count) for name, count in zip(names, counts, strict=True) if name == axis] != [1] for axis in _AXES):
        raise BadInput(f"has the fields {', '.join(names)}, but a scan needs x, y and z, with one value each")
    if not lines.get("points"):
        raise BadInput("is damaged: it has no POINTS line")
    points, data = int(lines["points"][0]), "".join(lines["data"][:1])
    width, height = (int(lines.get(key, [usual])[0]) for key, usual in (("width", str(points)), ("height", "1")))
    if width * height != points:
        raise BadInput(f"is damaged: POINTS is {points}, but WIDTH x HEIGHT is {width * height}")

    fields = []
    for place, (name, size, kind, count) in enumerate(zip(names, sizes, types, map(int, counts), strict=True)):
        stored = (8, "F") if data == "ascii" else (int(size), kind.upper() if name in _AXES else "U")
        if count:
            fields.append((name if name in _AXES else f"field{place}", *stored, count))
    columns = dict(zip(("fields", "size", "type", "count"), zip(*fields, strict=True), strict=True))
    return {**columns, "points": points, "width": points, "data": data}


def _check_points(header: Any, found: int) -> None:
    if found != header.points:
        raise BadInput(f"holds {found} points, but its header says {header.points}")


def _checked_body(header: Any, body: bytes) -> bytes:
    """Holds the header's sizes against the bytes that follow it."""
    if sum(header.count) > _MAX_VALUES_PER_POINT:
        raise BadInput(f"has {sum(header.count)} values for each point, but the limit is {_MAX_VALUES_PER_POINT}")
    point_bytes = sum(size * count for size, count in zip(header.size, header.count, strict=True))

    if header.data == "ascii":
        # pypcd4 takes one space between values, and nothing else.
        rows = [b" ".join(words) for words in map(bytes.split, body.splitlines()) if words]
        _check_points(header, len(rows))
        return b"\n".join(rows)
    if header.data == "binary":
        # The Point Cloud Library pads its files, so more bytes may follow.
        _check_points(header, min(len(body) // point_bytes, header.points))
    elif header.points:
        packed, unpacked = struct.unpack("<II", body[:8].ljust(8, b"\xff"))
        if packed > len(body) - 8:
            raise BadInput("is cut short")
        if unpacked != header.points * point_bytes or unpacked > packed * _MAX_COMPRESSION:
            raise BadInput(f"is damaged: its compressed data cannot hold {header.points} points")
    return body
