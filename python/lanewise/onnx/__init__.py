"""Models that use lanewise, in ONNX Runtime. Running one takes `library_path` only, and no PyTorch."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .. import _library

if TYPE_CHECKING:
    from torch import Tensor, nn

__all__ = ["export", "library_path"]


def library_path() -> str:
    """The operators' library, for `onnxruntime.SessionOptions.register_custom_ops_library`."""
    path = _library.find("lanewise-onnxruntime")
    if path is None:
        raise FileNotFoundError(
            "library_path: this lanewise was built without ONNX Runtime's headers, so liblanewise-onnxruntime.so is "
            "missing. Install the wheel that scripts/wheel builds. Or get the headers from conda-forge's "
            "onnxruntime-cpp, and run `pip install . -Csetup-args=-Donnxruntime_include=DIR`, where DIR holds "
            "onnxruntime_c_api.h."
        )
    return str(path)


def export(model: "nn.Module", args: "tuple[Any, ...] | Tensor", path: str | os.PathLike[str], **options: Any) -> None:
    """Writes what `model(*args)` computes in eval mode to an ONNX file. The model is left as it was.

    Every axis of an input stays dynamic, unless the model fixes it or its size in `args` is 0 or 1.
    `kwargs` and `dynamic_shapes` are those of `torch.export.export`. Other options, such as `input_names` and
    `output_names`, go to `torch.onnx.export`.
    """
    missing = [name for name in ("torch", "onnx", "onnxscript") if find_spec(name) is None]
    if missing:
        raise ImportError(f"export: this needs {', '.join(missing)}, which the package's `onnx` extra installs")
    from . import _export

    _export.export(model, args if isinstance(args, tuple) else (args,), path, **options)
