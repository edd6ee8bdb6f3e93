"""What else OpenPCDet could not import without a compiler. Each is served only if it is missing."""

import os
import tempfile
from functools import partial
from typing import Any

from numpy.lib.format import open_memmap
from torch import Tensor

from .._imports import module_of, serve, when_imported
from .._index_scatter import scatter


def _path(name: str) -> str:
    folder = "/dev/shm" if os.path.isdir("/dev/shm") else tempfile.gettempdir()
    return name.replace("shm://", folder + os.sep)


_SHARED_ARRAY = {
    "create": lambda name, shape, dtype=float: open_memmap(_path(name), "w+", dtype, shape),
    "attach": lambda name: open_memmap(_path(name)),
    "delete": lambda name: os.remove(_path(name)),
}


def _serve_shared_array(_package: Any) -> None:
    serve(".SharedArray", partial(module_of, entry_points=_SHARED_ARRAY), needs_gpu=False)


def _scatter(reduce: str, src: Tensor, index: Tensor, dim: int) -> Tensor:
    if dim != 0 or src.dim() != 2 or index.dim() != 1:
        raise NotImplementedError(f"lanewise's torch_scatter.scatter_{reduce} takes only rows: install torch_scatter")
    out: Tensor = scatter(src, index, reduce)
    return out


_SCATTER = {
    "scatter_mean": partial(_scatter, "mean"),
    # No encoder reads where the maxima are.
    "scatter_max": lambda src, index, dim: (_scatter("max", src, index, dim), None),
}


def _lend_scatter(encoder: Any) -> None:
    """The encoder has survived a failed import. Any other package would take an importable part for the whole."""
    vars(encoder).setdefault("torch_scatter", module_of("torch_scatter", _SCATTER))


def enable() -> None:
    # Its setup.py writes this module, on the way to compiling CUDA.
    serve(".pcdet.version", partial(module_of, entry_points={"__version__": "unbuilt"}), needs_gpu=False)
    when_imported("pcdet", _serve_shared_array)
    for kind in ("mean", "pillar", "voxel"):
        when_imported(f"pcdet.models.backbones_3d.vfe.dynamic_{kind}_vfe", _lend_scatter)
