"""Tensors as NumPy arrays and back, with no copy, so that both front ends share one binding and one set of checks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from .._arrays import BFLOAT16, Array
from .._runtime import rejoin_pool, using_threads

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)

# NumPy calls may have started threads before PyTorch brought its own OpenMP runtime.
rejoin_pool()


def check(op: str, **tensors: object) -> None:
    """Refuses what no kernel can read, and passes over None. It reads no data, so it can be traced.

    Call it before an operator is dispatched: the dispatcher's own errors do not say which argument is at fault.
    """
    for name, value in tensors.items():
        if value is None:
            continue
        if not isinstance(value, Tensor):
            raise TypeError(f"{op}: {name} is a {type(value).__name__}, but must be a tensor")
        if not value.is_cpu:
            raise ValueError(f"{op}: {name} is on {value.device}, but lanewise runs on the CPU; use {name}.cpu()")
        if value.layout != torch.strided:
            raise TypeError(f"{op}: {name} has layout {value.layout}; convert it with {name}.to_dense()")
        if value.dtype not in FLOATS and value.dtype not in INTEGERS:
            cast = "float" if value.is_floating_point() or value.is_complex() else "long"
            raise TypeError(f"{op}: {name} is {value.dtype}; convert it with {name}.{cast}()")


@overload
def array(op: str, name: str, tensor: Tensor) -> Array: ...
@overload
def array(op: str, name: str, tensor: None) -> None: ...
def array(op: str, name: str, tensor: Tensor | None) -> Array | None:
    """A view of a tensor's memory. None, for an optional argument, stays None."""
    if tensor is None:
        return None
    check(op, **{name: tensor})
    # `force` detaches, and copies only a tensor whose negation is still pending. Complex ones were refused above.
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def tensor(array: Array) -> Tensor:
    """A contiguous result of the NumPy layer, as a tensor that shares its memory."""
    if array.size == 0:
        # NumPy gives an empty array strides of 0, which is not what PyTorch's shape functions promise.
        dtype = torch.bfloat16 if array.dtype == BFLOAT16 else torch.from_numpy(array).dtype
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def untraced(body: Callable[..., Any]) -> Callable[..., Any]:
    """For an operator whose results' sizes depend on data. Old compilers break the graph there, and trace its body."""
    disable: Callable[..., Callable[..., Any]] = torch.compiler.disable
    return disable(body) if torch.__version__ < "2.6" else body


def threads() -> AbstractContextManager[None]:
    """Calls of the NumPy layer inside this context use as many threads as PyTorch does."""
    return using_threads(torch.get_num_threads())


@overload
def autocast(tensor: Tensor) -> Tensor: ...
@overload
def autocast(tensor: None) -> None: ...
def autocast(tensor: Tensor | None) -> Tensor | None:
    """Under CPU autocast, a float tensor in autocast's type, as a dense convolution would take it.

    Call it before the operator, where autograd and tracing see the cast.
    """
    if tensor is not None and tensor.dtype in FLOATS and torch.is_autocast_enabled("cpu"):
        return tensor.to(torch.get_autocast_dtype("cpu"))
    return tensor
