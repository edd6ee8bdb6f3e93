"""The Point Cloud Library's files. pypcd4 decodes them, but takes as much memory as their header claims."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._arrays import Array
from ._common import BadInput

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
            header = MetaData.parse_header(_header_lines(file))
            body = _checked_body(header, file.read())
            records = PointCloud.from_fileobj(io.BytesIO(header.compose_header().encode() + body)).pc_data  # type: ignore[arg-type, unused-ignore]
            records = np.atleast_1d(records)
            _check_points(header, len(records))
            return np.stack([records[axis] for axis in "xyz"], axis=1)
        except BadInput as error:
            raise BadInput(f"{path} {error}") from None
        except (OSError, MemoryError):
            raise
        except Exception as error:  # pypcd4 passes on whatever its parsers raise.
            cause = " ".join(map(str.strip, str(error).splitlines()[:3]))
            raise BadInput(f"{path} is not a PCD file, or is damaged: {cause}") from None


def _header_lines(file: BinaryIO) -> list[str]:
    lines: dict[str, str] = {}
    while "DATA" not in lines:
        line = file.readline()
        if not line:
            raise BadInput("is not a PCD file: it has no DATA line")
        if words := line.decode("utf-8-sig", "replace").split():
            lines[words[0]] = " ".join(words)
    # The format lets COUNT be left out, and pypcd4 does not.
    lines.setdefault("COUNT", "COUNT" + " 1" * lines.get("FIELDS", "").count(" "))
    return list(lines.values())


def _check_points(header: Any, found: int) -> None:
    if found != header.points:
        raise BadInput(f"holds {found} points, but its header says {header.points}")


def _checked_body(header: Any, body: bytes) -> bytes:
    """Holds the header's sizes against each other, and against the bytes that follow it."""
    if not len(header.fields) == len(header.size) == len(header.type) == len(header.count):
        raise BadInput("is damaged: FIELDS, SIZE, TYPE and COUNT differ in length")
    if not {("x", 1), ("y", 1), ("z", 1)} <= set(zip(header.fields, header.count, strict=True)):
        raise BadInput(f"has the fields {', '.join(header.fields)}, but a scan needs x, y and z, with one value each")
    if sum(header.count) > _MAX_VALUES_PER_POINT:
        raise BadInput(f"has {sum(header.count)} values for each point, but the limit is {_MAX_VALUES_PER_POINT}")
    if header.width * header.height != header.points:
        raise BadInput(f"is damaged: POINTS is {header.points}, but WIDTH x HEIGHT is {header.width * header.height}")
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
