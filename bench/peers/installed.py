"""The peers that could be loaded, and their versions. A missing one is None."""

import ctypes
import importlib.metadata
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch

versions: dict[str, str | None] = {"PyTorch": torch.__version__}


def _module(label: str, name: str) -> Any:
    try:
        module = importlib.import_module(name)
    except (ImportError, OSError) as error:
        print(f"{label} is missing: {error}", file=sys.stderr)
        versions[label] = None
        return None
    package = name.split(".")[0]
    versions[label] = getattr(sys.modules[package], "__version__", None) or importlib.metadata.version(package)
    return module


def _sger(label: str, package: str, library: str) -> int | None:
    """The function's address."""
    # PyTorch's own MKL comes first, since two versions of it can't share a process.
    for folder in (Path(sys.prefix) / "lib", Path(os.environ["LANEWISE_BLAS_DIR"])):
        for record in (folder.parent / "conda-meta").glob(f"{package}-[0-9]*.json"):
            for path in sorted(folder.glob(f"{library}.so*")):
                versions[label] = json.loads(record.read_text())["version"]
                # Every BLAS has the same names, and must call its own.
                blas = ctypes.CDLL(str(path), os.RTLD_LOCAL | os.RTLD_DEEPBIND)
                return ctypes.cast(blas.sger_, ctypes.c_void_p).value
    versions[label] = None
    return None


# The rows that need mmcv have a process of their own, where our spconv takes the real one's name.
_with_mmcv = sys.executable == os.environ["LANEWISE_MMCV_PYTHON"]
spconv = None if _with_mmcv else _module("spconv", "spconv.pytorch")
pyg = _module("PyTorch Geometric", "torch_geometric.utils")
pyg_lib = _module("pyg-lib", "pyg_lib.ops")
torch_scatter = _module("torch_scatter", "torch_scatter")
pykdtree = _module("pykdtree", "pykdtree.kdtree")
mmcv = _module("mmcv", "mmcv.ops") if _with_mmcv else None
fpsample = _module("fpsample", "fpsample")
scipy = _module("SciPy", "scipy.spatial")
if spconv:
    importlib.import_module("spconv.pytorch.utils")
    # Its backward pass asks for a CUDA stream that it never uses.
    spconv.ops.get_current_stream = lambda: 0

_BLAS = (("OpenBLAS", "libopenblas", "libopenblas"), ("BLIS", "blis", "libblis"), ("MKL", "mkl", "libmkl_rt"))
sgers = {row[0]: function for row in _BLAS if (function := _sger(*row))}
