"""On a machine with no GPU, keeps on the CPU what a program sends to one."""

import functools
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily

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


# Before PyTorch 2.6, importing the compiler checks for this base, and every optimizer imports the compiler.
class Event(getattr(torch.cuda.streams, "_EventBase", object)):  # type: ignore[misc]
    def __init__(self, *_args: object, **_kwargs: object) -> None:
        self.seconds = 0.0

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        return (end_event.seconds - self.seconds) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        """Work on the CPU is over when its call returns."""

    synchronize = wait


class _Type(type):
    """Acts as a type of the CPU's, but is another: mmengine counts on a union of the two having two members."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.cpu(*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.cpu)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.cpu, name)


def _giving(value: object) -> Callable[..., Any]:
    return lambda *_args, **_kwargs: value


def _memory(device: object = None) -> tuple[int, int]:
    """Free and total bytes."""
    page = os.sysconf("SC_PAGE_SIZE")
    return page * os.sysconf("SC_AVPHYS_PAGES"), page * os.sysconf("SC_PHYS_PAGES")


def _properties(device: object = None) -> SimpleNamespace:
    return SimpleNamespace(
        name="CPU", major=0, minor=0, total_memory=_memory()[1], multi_processor_count=os.cpu_count()
    )


_KINDS = "Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"
# `Tensor.type` reads the name, and pickle the module and the qualified name.
_TYPES = {
    name: _Type(f"torch.{name}", (), {"cpu": getattr(torch, name), "__module__": "torch.cuda", "__qualname__": name})
    for name in (f"{kind}Tensor" for kind in _KINDS)
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "current_device": _giving(0),
    # Programs divide their batches by this, so there is one for each process.
    "device_count": lambda: int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
    "get_device_capability": _giving((0, 0)),
    "get_device_name": _giving("CPU"),
    "get_device_properties": _properties,
    "mem_get_info": _memory,
    "reset_peak_memory_stats": _giving(None),
    "set_device": _giving(None),
    "synchronize": _giving(None),
}


class _Torch:
    """`torch`, for one module alone that names CUDA."""

    cuda = SimpleNamespace(**_TYPES, **FUNCTIONS)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


def keep_on_cpu(module: Any) -> None:
    if not torch.cuda.is_available():
        module.torch = _Torch()


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` takes the original before its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def _for_programs(stand_in: Callable[..., Any], original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """PyTorch itself goes on seeing that there is no device."""
    caller = sys._getframe(2).f_globals.get("__name__", "")
    return (original if caller.startswith("torch.") else stand_in)(*args, **kwargs)


def _with_gloo(original: Any, backend: Any = None, *args: Any, device_id: Any = None, **kwargs: Any) -> Any:
    return original("gloo" if re.search("[nh]ccl", str(backend).lower()) else backend, *args, **kwargs)


def _without_devices(
    original: Any, self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *args: Any, **kwargs: Any
) -> None:
    original(self, module, None, None, *args, **kwargs)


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
            1, _giving(None), lambda data, place: data if _kind(place) in _absent else None
        )
    _absent.add(kind)


def enable() -> None:
    if torch.cuda.is_available():
        return
    stand_in_for("cuda")
    wrap(torch.cuda.device, "__init__", lambda original, self, device: original(self, -1))
    for owner, name in (
        (Tensor, "cuda"),
        (FunctionalTensor, "cuda"),
        (Tensor, "pin_memory"),
        (torch.UntypedStorage, "cuda"),
        (torch.TypedStorage, "cuda"),
    ):
        wrap(owner, name, lambda _original, self, *_args, **_kwargs: self)
    wrap(torch, "set_default_tensor_type", lambda original, t: original(t.cpu if isinstance(t, _Type) else t))

    vars(torch.cuda).update(_TYPES, Event=Event, _exchange_device=_giving(-1), _maybe_exchange_device=_giving(-1))
    for name, stand_in in FUNCTIONS.items():
        wrap(torch.cuda, name, functools.partial(_for_programs, stand_in))
    if distributed.is_available():
        wrap(distributed, "init_process_group", _with_gloo)
        wrap(DistributedDataParallel, "__init__", _without_devices)
