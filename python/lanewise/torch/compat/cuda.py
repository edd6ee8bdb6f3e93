"""CUDA's own names, for a machine with no GPU: its types, functions, events and process groups."""

import functools
import os
import re
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, distributed
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn.parallel import DistributedDataParallel

from . import wrap
from ._absent_devices import stand_in_for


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
    """Free and total bytes, where the system tells them."""
    if "SC_AVPHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return 0, 0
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
