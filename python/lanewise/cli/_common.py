"""What the commands share: their common options, how they print and how they refuse."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

import lanewise as lw

from .._structs import MAX_THREADS

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Threads = Annotated[
    int | None,
    typer.Option("--threads", help="Threads to use.", show_default="LANEWISE_NUM_THREADS, or every usable CPU"),
]
Isa = Annotated[str | None, typer.Option("--isa", help="generic, avx2, avx512 or neon.", show_default="the best")]


class BadInput(ValueError):
    """Ends the command with this message, on one line, and with status 2."""


def configure(threads: int | None, isa: str | None) -> None:
    """Applies --threads and --isa."""
    if threads is not None:
        if not 1 <= threads <= MAX_THREADS:
            raise BadInput(f"--threads is {threads}, but must be from 1 to {MAX_THREADS}")
        lw.set_num_threads(threads)
    if isa is not None:
        if isa not in (available := lw.info()["available_isas"]):
            raise BadInput(f"--isa is '{isa}', but this process can use {', '.join(available)}")
        lw.set_isa(isa)


def plain(text: object) -> str:
    """The text with control characters spelled out, so that a name from a file cannot steer the terminal.

    Brackets stay as they are: print the result with `print` or `print_table`, which read no markup.
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "", left: int = 1) -> None:
    """Prints every cell as plain text. The first `left` columns are aligned left, and the rest right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, column in enumerate(columns):
        table.add_column(Text(plain(column)), justify="left" if position < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    if title:
        print(plain(title))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # A pipe has no width to fold at.
    console.print(table)


def _strict(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, Path) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value


def print_json(value: object) -> None:
    """Prints strict JSON, which has no such numbers as "nan", "inf" and "-inf": they become these strings."""
    print(json.dumps(_strict(value), indent=2, allow_nan=False))


def check_output_path(path: Path, inputs: Iterable[Path]) -> None:
    """Refuses a path that cannot be written, or that is one of the inputs under any name."""
    if path.is_dir():
        raise BadInput(f"{path} is a directory")
    if not path.parent.is_dir():
        raise BadInput(f"cannot write {path}: there is no directory {path.parent}")
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise BadInput(f"writing {path} would overwrite the input {source}")
