"""A profile's cells and durations, however a spreadsheet has spelled them."""

import re
import unicodedata

from ._common import BadInput

# A number, by its decimal mark. The other mark, a space or an apostrophe may part the thousands.
_NUMBER = {
    mark: re.compile(rf"\+?(\d*|[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?", re.ASCII)
    for mark, other in (".,", ",.")
}
_TO_FLOAT = {mark: str.maketrans(mark, ".", other + " '\u2019") for mark, other in (".,", ",.")}


def bare(cell: str) -> str:
    """A cell without the quotes and tabs that keep a spreadsheet from reformatting it."""
    return unicodedata.normalize("NFKC", cell).strip("\"'= \t\r\n\u200b\u201c\u201d")


def parse_duration(text: str, decimal: str) -> float | None:
    if not _NUMBER[decimal].fullmatch(text):
        return None
    try:
        value = float(text.translate(_TO_FLOAT[decimal]))
    except ValueError:
        return None
    # From a picosecond to a month: beyond these, sums and ratios could overflow.
    return value if value == 0 or 1e-6 <= value <= 3e12 else None


def decimal_mark(first_lines: dict[str, int], delimiter: str, notes: list[str]) -> str:
    """Profilers write three decimals, so 12.345 alone could be twelve thousand. Some other duration usually tells."""
    proof: dict[str, str] = {}
    doubt: dict[str, str] = {}
    for cell, line in first_lines.items():
        if ("." in proof or "." not in cell) and ("," in proof or "," not in cell):
            continue
        text = bare(cell)
        marks = [mark for mark in ".," if parse_duration(text, mark) is not None]
        if len(marks) == 1:
            proof.setdefault(marks[0], f"{text} on line {line}")
        elif marks:
            doubt.setdefault("." if "." in text else ",", f"{text} on line {line}")
    fix = "give --decimal point or --decimal comma"
    if len(proof) == 2:
        raise BadInput(f"the durations mix decimal marks, {proof['.']} and {proof[',']}: correct them, or {fix}")
    if proof or not doubt:
        return next(iter(proof), ".")
    # Spreadsheets part cells with semicolons where the comma is the decimal mark.
    usual, other = ",." if delimiter == ";" else ".,"
    if other in doubt:
        raise BadInput(f"the duration {doubt[other]} could hold a decimal mark or a thousands separator: {fix}")
    if delimiter != ",":
        notes.append(f"The duration {doubt[usual]} was read with {usual!r} as its decimal mark; --decimal sets it.")
    return usual
