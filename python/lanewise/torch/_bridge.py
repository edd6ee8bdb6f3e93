"""Makes PyTorch operators of NumPy functions, so that both front ends share one binding and one set of checks."""

import re
from collections.abc import Callable, Sequence
from typing import Any, overload

import torch
from torch import Tensor

from .._arrays import Array, host
from .._runtime import rejoin_pool, using_threads
from ._derivatives import Operator, autograd_kernel, looped
from ._memory import allocate, as_array, as_tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)

_TRACING_MODES = torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FAKE

# Which of three gradients a backward operator is to compute.
Wanted = tuple[bool, bool, bool]

_library: Any = torch.library.Library("lanewise", "FRAGMENT")

# NumPy calls may have started threads before PyTorch brought its own OpenMP runtime.
rejoin_pool()


def check(op: str, *, any_type: bool = False, **tensors: object) -> None:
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
        if value.dtype not in FLOATS and value.dtype not in INTEGERS and not any_type:
            cast = "float" if value.is_floating_point() or value.is_complex() else "long"
            raise TypeError(f"{op}: {name} is {value.dtype}; convert it with {name}.{cast}()")


def check_coordinates(op: str, **tensors: Tensor) -> None:
    """`check`, for tensors that must be there, in float32."""
    for name, value in tensors.items():
        check(op, any_type=False, **{name: value})
        if value is None or value.dtype != torch.float32:
            raise TypeError(f"{op}: {name} is {getattr(value, 'dtype', None)}, but must be a torch.float32 tensor")


def is_recorded(tensor: Tensor) -> bool:
    """Whether a trace or a transform is running, in which Python must not branch on the tensor's values."""
    return (
        torch.compiler.is_compiling()
        or type(tensor) not in (Tensor, torch.nn.Parameter)
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or any(torch._C._get_dispatch_mode(mode) is not None for mode in _TRACING_MODES)
    )


def is_traced_size(size: object) -> bool:
    """Under `torch.jit.trace` a size is a tensor, which would be frozen if it were passed for an integer."""
    return isinstance(size, Tensor) and torch.jit.is_tracing()


def widened(tensor: Tensor) -> Tensor:
    """In float32, or in float64 if it is."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _array(op: str, name: str, tensor: Tensor) -> Array:
    check(op, any_type=False, **{name: tensor})
    array = as_array(tensor)
    if array is None:
        raise ValueError(f"{op}: {name} has shape {list(tensor.shape)}, but its storage has been freed")
    return array


def absent() -> Tensor:
    """Stands for a result that was not asked for, since an operator cannot return None."""
    return torch.empty(0, dtype=torch.uint8, device="cpu")


def only(wanted: Sequence[bool], results: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [result if want else None for want, result in zip(wanted, results, strict=True)]


def _tensor(result: Array | Tensor | None) -> Tensor:
    return absent() if result is None else result if isinstance(result, Tensor) else as_tensor(result)


def define(schema: str, body: Callable[..., Any]) -> Operator:
    """Registers a function of tensors in `torch.ops.lanewise`. `fake` and `derive` complete it.

    Exported programs store the schema, so it is spelled out: what PyTorch infers varies with its version.
    """
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.lanewise, name).default
    # Where the compiler breaks a graph at an operator, it would go on to trace the operator's own Python.
    untraced: Any = torch._disable_dynamo
    _library.impl(name, untraced(body), "CompositeExplicitAutograd")
    _library.impl(name, untraced(autograd_kernel(op)), "Autograd", with_keyset=True)
    # PyTorch 2.4 runs the same loop by itself, with a warning.
    if hasattr(torch.library, "register_vmap"):
        torch.library.register_vmap(op, looped(op), lib=_library)
    return op


def operator(schema: str) -> Callable[[Callable[..., Any]], Operator]:
    """`define`, for a function that takes and returns arrays. It runs on PyTorch's threads and memory."""
    op, _, rest = schema.partition("(")
    names = re.findall(r"(\w+)[,)]", rest.partition("->")[0])

    def register(body: Callable[..., Any]) -> Operator:
        def run(*values: Any) -> Any:
            arguments = [
                _array(op, name, value) if isinstance(value, Tensor) else value
                for name, value in zip(names, values, strict=True)
            ]
            try:
                host.allocate = allocate
                with using_threads(torch.get_num_threads()):
                    results = body(*arguments)
            finally:
                host.allocate = None
            return tuple(map(_tensor, results)) if isinstance(results, tuple | list) else _tensor(results)

        return define(schema, run)

    return register


def fake(op: Operator) -> Callable[[Callable[..., Any]], Any]:
    """Registers the function that gives a trace the shapes and types of the results."""
    return torch.library.register_fake(op, lib=_library)  # type: ignore[no-any-return, unused-ignore]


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
