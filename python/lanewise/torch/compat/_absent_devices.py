"""The mode in which the CPU stands in for a kind of device that the machine lacks."""

import threading
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily

from . import wrap

# The kinds of device that the CPU stands in for.
_absent: set[str] = set()


def _kind(device: Any) -> str:
    """A bare number is a GPU's. The compiler traces this, and some of its versions cannot trace a union."""
    if type(device) is int:
        return "cuda"
    return str(device).partition(":")[0] if isinstance(device, (str, torch.device)) else ""


def _on_cpu(device: Any) -> Any:
    return "cpu" if _kind(device) in _absent else device


def _target(args: Any, kwargs: Any) -> Any:
    """Of `Tensor.to`."""
    return args[1] if len(args) > 1 else kwargs.get("device")


class _OnCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.to and "npu" in _absent and _kind(_target(args, kwargs or {})) == "npu":
            args = args[0].npu(), *args[1:]
        if kwargs and "device" in kwargs:
            kwargs = {**kwargs, "device": _on_cpu(kwargs["device"])}
        if kwargs and "pin_memory" in kwargs and "cuda" in _absent:
            kwargs = {**kwargs, "pin_memory": False}
        if func is Tensor.to and len(args) > 1:
            args = args[0], _on_cpu(args[1]), *args[2:]
        elif func is torch._C._nn._parse_to and args:
            args = _on_cpu(args[0]), *args[1:]
        elif func is torch.device and args and isinstance(args[0], str) and _kind(args[0]) in _absent - {"cuda"}:
            # PyTorch knows no other kind's name.
            return func("cpu")
        elif "cuda" not in _absent:
            pass
        elif func is Tensor.type and len(args) > 1 and isinstance(args[1], str):
            args = args[0], args[1].replace(".cuda.", "."), *args[2:]
        elif func in (torch.histc, Tensor.histc) and args and not args[0].is_floating_point():
            # Only a GPU takes integers, as Pointcept's evaluation gives it.
            return func(args[0].double(), *args[1:], **kwargs or {}).to(args[0].dtype)
        return func(*args, **kwargs or {})


def _in_mode(original: Any, *args: Any, **kwargs: Any) -> Any:
    """A new thread has no mode, and `backward()` runs with ours taken off."""
    with _OnCpu():
        return original(*args, **kwargs)


def _on_fast_path(original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Under any mode, PyTorch's transformer layers would refuse nested tensors. Its own layers name no device."""
    if (
        not torch.compiler.is_compiling()
        and isinstance(_get_current_function_mode(), _OnCpu)
        and all(type(each).__module__.startswith("torch.") for each in layer.modules())
    ):
        with _pop_mode_temporarily():
            return original(layer, *args, **kwargs)
    return original(layer, *args, **kwargs)


def stand_in_for(kind: str) -> None:
    """From now on, such a device means the CPU, in an argument and in a stored tensor."""
    if not _absent:
        _OnCpu().__enter__()  # type: ignore[no-untyped-call]
        wrap(threading.Thread, "_bootstrap_inner", _in_mode)
        wrap(torch.autograd, "_engine_run_backward", _in_mode)
        for layer in nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer:
            wrap(layer, "_call_impl", _on_fast_path)
        wrap(torch, "set_default_device", lambda original, device: original(_on_cpu(device)))
        torch.serialization.register_package(
            1, lambda _data: None, lambda data, place: data if _kind(place) in _absent else None
        )
    _absent.add(kind)
