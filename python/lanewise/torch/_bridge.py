"""Makes PyTorch operators of NumPy functions, so that both front ends share one binding and one set of checks."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from torch import Tensor

from .._arrays import BFLOAT16, Array
from .._runtime import rejoin_pool, using_threads

if TYPE_CHECKING:
    from torch._library.custom_ops import CustomOpDef

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)

# Which of three gradients a backward operator is to compute.
Wanted = tuple[bool, bool, bool]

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


def _array(op: str, name: str, tensor: Tensor) -> Array:
    """A view of a tensor's memory."""
    check(op, **{name: tensor})
    # `force` detaches, and copies only a tensor whose negation is still pending. Complex ones were refused above.
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def absent() -> Tensor:
    """Stands for a result that was not asked for, since an operator cannot return None."""
    return torch.empty(0, dtype=torch.uint8, device="cpu")


def only(wanted: Sequence[bool], results: Sequence[Tensor]) -> list[Tensor | None]:
    return [result if want else None for want, result in zip(wanted, results, strict=True)]


def _tensor(array: Array | None) -> Tensor:
    """A contiguous result of the NumPy layer, as a tensor that shares its memory."""
    if array is None:
        return absent()
    if array.size == 0:
        # NumPy gives an empty array strides of 0, which is not what PyTorch's shape functions promise.
        dtype = torch.bfloat16 if array.dtype == BFLOAT16 else torch.from_numpy(array).dtype
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def operator(schema: str) -> Callable[[Callable[..., Any]], "CustomOpDef"]:
    """Registers a function in `torch.ops.lanewise`. It takes and returns arrays, and runs on PyTorch's threads.

    Exported programs store the schema, so it is spelled out: what PyTorch infers varies with its version.
    """
    op, _, rest = schema.partition("(")
    names = re.findall(r"(\w+)[,)]", rest.partition("->")[0])

    def register(body: Callable[..., Any]) -> "CustomOpDef":
        def run(*values: Any) -> Any:
            arguments = [
                _array(op, name, value) if isinstance(value, Tensor) else value
                for name, value in zip(names, values, strict=True)
            ]
            with using_threads(torch.get_num_threads()):
                results = body(*arguments)
            return _tensor(results) if isinstance(results, np.ndarray) else tuple(map(_tensor, results))

        # Where a result's size depends on the data, old compilers break the graph and then trace the body.
        disable: Callable[..., Callable[..., Any]] = torch.compiler.disable
        define = torch.library.custom_op(f"lanewise::{op}", mutates_args=(), schema=f"({rest}")
        return define(disable(run) if torch.__version__ < "2.6" else run)

    return register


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
