"""As much of `torch_npu` as DrivingSDK uses. The NPU is the CPU."""

import importlib
import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .. import _patch
from .._imports import displace, module_of
from . import cuda, mx_driving_testing, wrap
from ._absent_devices import stand_in_for


def _to_npu(tensor: Tensor, *_args: object, **_kwargs: object) -> Tensor:
    """A copy, so that a test's two sides share nothing. But what needs a gradient may be a leaf, and must stay one."""
    return tensor if tensor.requires_grad else tensor.clone()


def _nothing(*_args: object, **_kwargs: object) -> None:
    """For a setting or a cache that only an NPU has."""


def _without_autocast(original: Any, self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
    """As PyTorch treats CUDA's autocast where there is no GPU."""
    if device_type == "npu":
        device_type, args, kwargs = "cpu", (), {"enabled": False}
    original(self, device_type, *args, **kwargs)


_AMP = {
    "autocast": lambda *_args, **_kwargs: torch.autocast("cpu", enabled=False),
    "GradScaler": lambda *_args, **_kwargs: torch.GradScaler("cpu", enabled=False),
    "custom_fwd": partial(torch.amp.custom_fwd, device_type="cpu"),
    "custom_bwd": partial(torch.amp.custom_bwd, device_type="cpu"),
}
_NPU = {
    **cuda.FUNCTIONS,
    **dict.fromkeys(["empty_cache", "set_compile_mode"], _nothing),
    **dict.fromkeys(["manual_seed", "manual_seed_all"], torch.manual_seed),
    "Event": cuda.Event,
    "is_available": lambda: False,
    # The SDK chooses its kernels by this name, and its tests skip any other chip.
    "get_device_name": lambda *_device: "Ascend910B (lanewise)",
    "config": SimpleNamespace(allow_internal_format=False),
    "conv": SimpleNamespace(allow_hf32=False),
    "matmul": SimpleNamespace(allow_hf32=False),
}
_MODULES: dict[str, dict[str, Any]] = {
    "torch_npu": {"npu_format_cast": lambda tensor, _format: tensor},
    "torch_npu.npu": _NPU,
    "torch_npu.npu.amp": _AMP,
    "torch_npu.optim": {},
    "torch_npu.profiler": {},
    "torch_npu.utils": {},
    "torch_npu.utils._error_code": {},
    **mx_driving_testing.MODULES,
}


def _package(name: str) -> ModuleType:
    """With no entry point, so that `from it import x` looks for a module."""
    package = ModuleType(name)
    package.__path__ = []
    return package


def _transfer_to_npu(name: str) -> ModuleType:
    """Importing it sends to the NPU what a program sends to a GPU."""
    _patch.enable(["cuda"])
    return module_of(name, {})


def enable() -> None:
    stand_in_for("npu")
    wrap(torch.autocast, "__init__", _without_autocast)
    for name, entry_points in _MODULES.items():
        displace(name, partial(module_of, entry_points={**entry_points, "__path__": []}))
        importlib.import_module(name)
    displace("torch_npu.contrib", _package)
    displace("torch_npu.contrib.transfer_to_npu", _transfer_to_npu)
    for name in "npu", "npu.amp":
        sys.modules[f"torch.{name}"] = sys.modules[f"torch_npu.{name}"]
    for owner, name, value in (
        (torch, "npu", sys.modules["torch.npu"]),
        (Tensor, "npu", _to_npu),
        (Tensor, "is_npu", False),
        (torch.nn.Module, "npu", lambda self, device=None: self),
    ):
        setattr(owner, name, value)
