"""`lanewise run`: golden data."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from .._arrays import dtype_name
from ._call import Call, Files, Op, Settings
from ._common import BadInput, Isa, Json, Threads, check_output_path, configure, print_json, print_table
from ._files import save


class Format(str, Enum):
    npy = "npy"
    bin = "bin"


def run(
    op: Op,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write a file for each result.")],
    files: Files = None,
    settings: Settings = None,
    suffix: Annotated[Format, typer.Option("--format", help="bin has no header.")] = Format.npy,
    as_json: Json = False,
    threads: Threads = None,
    isa: Isa = None,
) -> None:
    """Write an operator's results for the given inputs."""
    configure(threads, isa)
    call = Call(op, files, settings)
    results = call.results()

    if out.exists() and not out.is_dir():
        raise BadInput(f"--out is {out}, which is not a directory")
    out.mkdir(parents=True, exist_ok=True)
    paths = {name: out / f"{name}.{suffix.value}" for name in results}
    for path in paths.values():
        check_output_path(path, [source.path for source in call.sources.values()])
    written = [
        {"name": name, "dtype": dtype_name(array.dtype), "shape": list(array.shape), "file": save(paths[name], array)}
        for name, array in results.items()
    ]

    if as_json:
        print_json({"operator": call.op, "results": written})
    else:
        print_table(["result", "type", "shape", "file"], [list(row.values()) for row in written], left=4)
