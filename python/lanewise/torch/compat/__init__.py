"""Other packages' names and conventions, with no kernels. Users import none of this.

Each patch is the module of its name, whose `enable()` is called once. `mmcv_*` and the like are its parts.
"""

import functools
import math
import sys
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._bridge import FLOATS, INTEGERS, is_recorded

# `lanewise.onnx.export` sets this, since its files keep the operators.
exports = SimpleNamespace(is_ours=False)


def _route(ours: Callable[..., Any], original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
    if not all(value.is_cpu and value.dtype in FLOATS + INTEGERS for value in tensors):
        return original(*args, **kwargs)
    try:
        result = ours(*args, **kwargs)
    except (TypeError, ValueError):
        # If the original fails too, the traceback shows both reasons.
        return original(*args, **kwargs)
    return original(*args, **kwargs) if result is NotImplemented else result


def with_fallback(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """`ours` under the original's name.

    The original takes each call that has a tensor no kernel can read, that `ours` refuses, or for which it returns
    NotImplemented. So `ours` writes nothing until it can no longer refuse.
    """
    route = _route

    def patched(*args: Any, **kwargs: Any) -> Any:
        return route(ours, original, args, kwargs)

    # TorchScript finds the original's source, and looks its names up in these globals.
    names = getattr(original, "__globals__", {})
    return functools.wraps(original)(FunctionType(patched.__code__, names, closure=patched.__closure__))


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` takes the original before its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def rebind(original: Any, patched: Any, prefix: str = "") -> None:
    """Replaces a function in each module that has bound it under its own name."""
    key = original.__name__
    for name, module in list(sys.modules.items()):
        if name.startswith(prefix) and getattr(module, "__dict__", {}).get(key) is original:
            vars(module)[key] = patched


def needs_plain_operators(tensor: Tensor) -> bool:
    """Whether the call is transformed, or recorded for a runtime that does not know our operators."""
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return True
    if not torch.compiler.is_compiling():
        return is_recorded(tensor)
    # PyTorch 2.8's `is_exporting()` is true in any compiled code, and those before 2.7 tell only of an export to ONNX.
    return not exports.is_ours and (
        getattr(torch.compiler, "_is_exporting_flag", False) or torch.onnx.is_in_onnx_export()
    )


def may_hold_nan(values: Tensor) -> bool:
    """True for any NaN, and for infinities of both signs. A sum is several times faster than `isnan().any()`."""
    return math.isnan(values.detach().sum())
