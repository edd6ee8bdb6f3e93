"""Reads an Ascend profiler's CSV, as it was written or as a spreadsheet saved it again."""

import csv
import gc
import io
import itertools
import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import chardet

from .._arrays import Shape
from ._cells import bare, decimal_mark, parse_duration
from ._common import BadInput
from ._slices import SLICE_ROWS, find_slices

_BRING = "Bring op_summary_*.csv from msprof, or kernel_details.csv from torch_npu at profiler level 1 or above"
# Each column's name in msprof, then in torch_npu.
_COLUMNS = {
    "name": ("Op Name", "Name"),
    "type": ("OP Type", "Type"),
    "duration": ("Task Duration(us)", "Duration(us)"),
    "inputs": ("Input Shapes",),
    "dtypes": ("Input Data Types",),
    "outputs": ("Output Shapes",),
}
_REQUIRED = ("type", "inputs", "duration", "dtypes")
_DTYPES = {"float": "float32", "fp32": "float32", "half": "float16", "fp16": "float16", "bf16": "bfloat16"}
_MISSING = ("", "n/a", "#n/a", "na", "nan", "null", "none", "-")
_TITLE_LINES = 200
# A few names are too little text to choose among all encodings. GB18030 contains GBK.
_CODE_PAGES = ("gb18030", "cp1252", "iso8859-1")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *_CODE_PAGES)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive: save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x1f\x8b": "compressed: unpack it first",
    b"SQLite format": f"a database, not CSV. {_BRING}",
}


class Signature(NamedTuple):
    """What the rows of one group have in common."""

    operator: str
    inputs: tuple[Shape, ...]
    dtypes: tuple[str, ...]
    outputs: tuple[Shape, ...]


@dataclass(slots=True)
class Group:
    name: str  # of its first row
    durations_us: list[float] = field(default_factory=list)


@dataclass
class Profile:
    groups: dict[Signature, Group] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)  # rows, by reason
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


class Skip(Exception):
    """Rows that cannot be compared. The message is the reason that they are counted under."""


def read_profile(path: Path, operators: Collection[str], decimal: str | None = None) -> Profile:
    """Groups the rows of `operators` in all slices. `decimal` is "." or ",", or None to take it from each file."""
    slices = find_slices(path)
    if not slices:
        raise BadInput(f"{path}: this folder holds no profile. {_BRING}")
    profile = Profile(files=list(slices.values()))
    if len(slices) > 1:
        profile.notes.append(f"{len(slices)} slices were read: {', '.join(file.name for file in profile.files)}.")
    if missing := max(slices) + 1 - len(slices):
        first = next(number for number in itertools.count() if number not in slices)
        more = f" and {missing - 1} more were" if missing > 1 else " was"
        profile.notes.append(f"Slice {first}{more} not found, so the figures are of a part of the profile.")
    for file in profile.files:
        lines = _add_file(profile, file, operators, decimal)
    if lines >= SLICE_ROWS and "_slice_" in file.name.lower():
        profile.notes.append(f"{file.name} is full, so a slice that follows it may be missing.")
    if not profile.groups and not profile.skipped:
        raise BadInput(f"{path}: it has a header but no rows")
    profile.notes = list(dict.fromkeys(profile.notes))
    return profile


def _add_file(profile: Profile, path: Path, operators: Collection[str], decimal: str | None) -> int:
    """Returns the number of its lines."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. {_BRING}") from None
    for magic, what in _NOT_TEXT.items():
        if data.startswith(magic):
            raise BadInput(f"{path}: this is {what}")
    # A crash can leave a file's last blocks unwritten. Fewer NUL bytes, or an odd one, end a wide character.
    if (unwritten := len(data) - len(data.rstrip(b"\0"))) >= 4:
        data = data[: -(unwritten // 2 * 2)]
    # The ASCII around them would drown the few words that tell GBK from Windows-1252. UTF-16 shows in its NUL bytes.
    telling = data if b"\0" in data else b" ".join(dict.fromkeys(re.findall(rb"[\x80-\xff][0-9@-\xff]*", data)))
    encoding = chardet.detect(
        telling, max_bytes=sys.maxsize, include_encodings=_ENCODINGS, compat_names=False, prefer_superset=True
    )["encoding"]
    if encoding is None:
        raise BadInput(f"{path}: it holds NUL bytes or other binary data, so it is damaged or is not CSV. {_BRING}")
    # Reading makes millions of small objects and no cycles, so the collector would only rescan them.
    collecting = gc.isenabled()
    gc.disable()
    try:
        lines = io.StringIO(data.decode(encoding, "replace"), newline="").readlines()
        _add_lines(profile, lines, operators, decimal)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    finally:
        if collecting:
            gc.enable()
    if encoding in _CODE_PAGES:
        profile.notes.append(f"The file was read as {encoding}. If a name looks wrong, save the file as UTF-8.")
    return len(lines)


@lru_cache(maxsize=4096)
def _fold(text: str) -> str:
    """Drops what retyping changes: case, width, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold())).replace("\u03bc", "u")


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The index, delimiter and cells of the line that names the most columns."""
    known = {_fold(name) for names in _COLUMNS.values() for name in names}
    best: tuple[int, str, list[str]] = (0, ",", [])
    most = 0
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[: csv.field_size_limit()].replace("\0", "")], delimiter=delimiter), [])
            found = len(known.intersection(map(_fold, cells)))
            if found > most:
                best, most = (index, delimiter, cells), found
    if not most:
        cause = "no header with OP Type and Input Shapes was found" if "".join(lines).strip() else "the file is empty"
        raise BadInput(f"{cause}. {_BRING}")
    return best


def _find_columns(header: list[str]) -> dict[str, int]:
    folded = [_fold(cell) for cell in header]
    columns = {}
    for key, names in _COLUMNS.items():
        name = next((name for name in names if _fold(name) in folded), None)
        if name is None:
            continue
        if folded.count(_fold(name)) > 1:
            raise BadInput(f"two columns are called {name}: delete one")
        columns[key] = folded.index(_fold(name))
    for key in _REQUIRED:
        if key not in columns:
            cause = " (op_statistic*.csv and OpBasicInfo.csv hold no shapes)" if key == "inputs" else ""
            raise BadInput(f"it has no column {' or '.join(_COLUMNS[key])}{cause}. {_BRING}")
    return columns


def _whole_cells(row: list[str], line: str) -> float:
    """How many cells of a file's last row are surely whole. After a line break outside quotes, none is missing."""
    if line.endswith(("\r", "\n")) and not row[-1].endswith(("\r", "\n")):
        return math.inf
    closed = row[-1] and line.endswith('"') and line.count('"') % 2 == 0
    return len(row) if closed else len(row) - 1


def _rows(lines: list[str], start: int, delimiter: str, width: int) -> Iterator[tuple[int, list[str], bool]]:
    """The rows after line `start`, each with the number of its first line, and whether it is the last."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    line = start + 1
    try:
        for row in reader:
            last = start + reader.line_num
            # A name may hold a line break, but not the cells of a whole row.
            if last > line and any("\n" in c and c.count(delimiter) >= width - 1 for c in row):
                raise csv.Error("a quote is not closed")
            yield line, row, last == len(lines)
            line = last + 1
    except csv.Error as error:
        raise BadInput(f"line {line} is not CSV: {error}") from None


def _add_lines(profile: Profile, lines: list[str], operators: Collection[str], decimal: str | None) -> None:
    index, delimiter, header = _find_header(lines[:_TITLE_LINES])
    columns = _find_columns(header)
    width, needed = len(header), max(columns.values()) + 1
    type_at, duration_at, inputs_at, dtypes_at = (columns[key] for key in ("type", "duration", "inputs", "dtypes"))
    name_at, outputs_at = columns.get("name", type_at), columns.get("outputs")
    ours = {_fold(name): name for name in operators}

    first_lines: dict[str, int] = {}  # of each distinct duration; other operators' show the decimal mark too
    alike: dict[tuple[str, str, str, str], tuple[str, list[str]]] = {}
    for line, row, is_last in _rows(lines, index + 1, delimiter, width):
        if len(row) > width and "".join(row[width:]).strip():
            raise BadInput(
                f"line {line} has {len(row)} cells, but the header has {width}: "
                f"a cell that holds {delimiter!r} must be in quotes"
            )
        if row and row[0].count(delimiter) >= max(type_at, inputs_at) and not any(row[1:]):
            raise BadInput(
                f"line {line} is a whole row in one cell, as a spreadsheet saves it after opening the file "
                "with the wrong delimiter: bring the original"
            )
        kind = _fold(row[type_at]) if len(row) > type_at else ""
        if not kind and not "".join(row).strip(" \t\xa0\x1a"):
            continue
        if is_last and _whole_cells(row, lines[-1]) < needed:
            profile.skipped["the file ends inside this row: it is cut short, or lacks its last line break"] += 1
        elif not kind:
            profile.skipped["no operator type"] += 1
        elif kind not in ours:
            if row != header:
                profile.skipped["another operator"] += 1
            if len(row) > duration_at:
                first_lines.setdefault(row[duration_at], line)
        else:
            row += [""] * (needed - len(row))
            first_lines.setdefault(row[duration_at], line)
            key = ours[kind], row[inputs_at], row[dtypes_at], "" if outputs_at is None else row[outputs_at]
            alike.setdefault(key, (row[name_at], []))[1].append(row[duration_at])

    decimal = decimal or decimal_mark(first_lines, delimiter, profile.notes)
    for (operator, inputs, dtypes, outputs), (name, cells) in alike.items():
        try:
            signature = Signature(operator, _shapes(inputs), _dtypes(dtypes), _output_shapes(outputs))
        except Skip as reason:
            profile.skipped[str(reason)] += len(cells)
            continue
        durations = []
        for cell in map(bare, cells):
            duration = parse_duration(cell, decimal)
            if duration:
                durations.append(duration)
            elif duration == 0 or cell.casefold() in _MISSING:
                profile.skipped["no duration"] += 1
            else:
                profile.skipped["the duration is not a positive number"] += 1
        if durations:
            profile.groups.setdefault(signature, Group(name.strip())).durations_us.extend(durations)


def _shapes(cell: str) -> tuple[Shape, ...]:
    """Reads `2000,3;500;2000`. A scalar is an empty item."""
    text = bare(cell).rstrip("; ")
    if text.casefold() in _MISSING:
        raise Skip("no shapes: profile at level 1 or above")
    try:
        return tuple(tuple(map(int, item.split(","))) if item.strip() else () for item in text.split(";"))
    except ValueError:
        raise Skip("the shapes are not lists of whole numbers") from None


@lru_cache(maxsize=256)
def _output_shapes(cell: str) -> tuple[Shape, ...]:
    """Most operators do without them, and a spreadsheet may have taken a lone shape for a number."""
    try:
        return _shapes(cell)
    except Skip:
        return ()


@lru_cache(maxsize=256)
def _dtypes(cell: str) -> tuple[str, ...]:
    text = bare(cell).casefold().rstrip("; ")
    if text in _MISSING:
        raise Skip("no data types")
    names = (item.strip().removeprefix("dt_") for item in text.split(";"))
    return tuple(_DTYPES.get(name, name) for name in names)
