"""`lanewise convert`."""

from pathlib import Path
from typing import Annotated

import typer

import lanewise.onnx

from ._common import BadInput


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="NVIDIA's file of a sparse encoder, or of its head.")],
    path: Annotated[Path, typer.Argument(metavar="OUT", help="The ONNX file to write.")],
    sparsify: Annotated[bool, typer.Option("--sparsify", help="Let 2D layers skip the map's empty part.")] = False,
) -> None:
    """Rewrite NVIDIA's sparse ONNX file to run in ONNX Runtime on a CPU."""
    try:
        lanewise.onnx.convert(source, path, sparsify=sparsify)
    except ImportError as error:
        raise BadInput(error) from error
