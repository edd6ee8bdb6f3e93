"""Gathers the commands, and turns bad input into one line and status 2."""

import functools
import sys
from collections.abc import Callable

import typer

from ._bench import bench
from ._check import check
from ._common import plain
from ._compare import compare
from ._convert import convert
from ._info import info
from ._run import run

app = typer.Typer(
    help="Check an NPU's results, set its timings beside this CPU's, or convert NVIDIA's ONNX files.",
    epilog="Exit status: 0 fine, 1 results differ, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return str(error)


def _register(command: Callable[..., None]) -> None:
    @functools.wraps(command)
    def guarded(**arguments: object) -> None:
        try:
            command(**arguments)
        except BrokenPipeError:
            raise  # The reader has left, as `head` does, and Typer ends quietly.
        except (ValueError, TypeError, OSError, OverflowError, MemoryError) as error:
            print(f"lanewise: {plain(_explain(error))}", file=sys.stderr)
            raise typer.Exit(2) from error

    app.command()(guarded)


for _command in (info, run, check, compare, bench, convert):
    _register(_command)
