"""Models that use lanewise, in ONNX Runtime. Running one takes `library_path` only, and no PyTorch."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _library

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor, nn

__all__ = ["convert", "export", "export_detector", "library_path"]


def library_path() -> str:
    """The operators' library, for `onnxruntime.SessionOptions.register_custom_ops_library`."""
    path = _library.find("lanewise-onnxruntime")
    if path is None:
        raise FileNotFoundError(
            "library_path: liblanewise-onnxruntime is missing. It is built unless Meson's option `onnxruntime` is off"
        )
    return str(path)


def convert(source: str | os.PathLike[str], path: str | os.PathLike[str], *, sparsify: bool = False) -> None:
    """Rewrites a file from NVIDIA's 3DSparseConvolution exporter, to take `features` and `indices` on a CPU.

    With `sparsify`, 2D layers skip the map's empty part, in a head's own file too. If it raises, `path` is as it was.
    """
    if find_spec("onnx") is None:
        raise ImportError("convert: this needs the package onnx: pip install onnx")
    from . import _convert

    _convert.convert(Path(source), Path(path), sparsify)


def _need_exporter(op: str) -> None:
    missing = [name for name in ("torch", "onnx", "onnx_ir", "onnxscript") if find_spec(name) is None]
    if missing:
        raise ImportError(f"{op}: this needs {', '.join(missing)}, which the package's `onnx` extra installs")


def export(model: "nn.Module", args: "tuple[Any, ...] | Tensor", path: str | os.PathLike[str], **options: Any) -> None:
    """Writes what `model(*args)` computes in eval mode to an ONNX file. The model is left as it was.

    Every axis of an input stays dynamic, unless the model fixes it or its size in `args` is 0 or 1.
    `kwargs` and `dynamic_shapes` are those of `torch.export.export`. Other options, such as `input_names` and
    `output_names`, go to `torch.onnx.export`.
    """
    _need_exporter("export")
    from . import _export

    _export.export(model, args if isinstance(args, tuple) else (args,), path, **options)


def export_detector(model: "nn.Module", points: "Tensor | ArrayLike", path: str | os.PathLike[str]) -> None:
    """Writes a SECOND, PointPillars or CenterPoint of mmdetection3d or OpenPCDet. The model is left as it was.

    The file takes any number of `points`, with the columns of this scan, and gives `boxes`, `scores` and `labels`.
    """
    _need_exporter("export_detector")
    from . import _detector

    _detector.export_detector(model, points, path)
