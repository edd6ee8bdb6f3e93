"""As much of `torch_npu` as DrivingSDK and its tests use. The NPU is the CPU."""

import importlib
import random
import sys
import unittest
from collections.abc import Sequence
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _patch
from .._imports import displace, module_of
from . import cuda, wrap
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


def _array(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return np.asarray(value)


class TestCase(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(666)
        random.seed(666)

    def assertRtolEqual(self, x: Any, y: Any, prec: float = 1e-4, prec16: float = 1e-3) -> None:
        """Ascend's rule: the tolerance is absolute or relative, and is also the share of elements that may miss it."""
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            for pair in zip(x, y, strict=True):
                self.assertRtolEqual(*pair, prec=prec, prec16=prec16)
            return
        tolerance = prec16 if str(getattr(x, "dtype", "")).endswith("float16") else prec
        x, y = _array(x), _array(y)
        self.assertEqual((x.shape, x.dtype), (y.shape, y.dtype))
        self.assertTrue(np.array_equal(np.isnan(x), np.isnan(y)), "NaN is in different places")
        differ = (x != y) & ~np.isnan(x)
        a, b = x[differ].astype(np.float64), y[differ].astype(np.float64)
        errors, sizes = abs(a - b), np.maximum(abs(a), abs(b))
        misses = min(np.sum(errors > tolerance), np.sum((errors > tolerance * sizes) | np.isinf(errors)))
        self.assertLessEqual(misses, 0 if x.dtype == bool else x.size * tolerance, f"of {x.size} elements differ")


def _create_common_tensor(item: Sequence[Any], low: float, high: float) -> tuple[Tensor, Tensor]:
    dtype, _format, shape = item
    tensor = torch.from_numpy(np.random.uniform(low, high, shape).astype(dtype))
    return tensor, tensor.clone()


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
    "torch_npu.testing": {},
    "torch_npu.testing.common_utils": {"create_common_tensor": _create_common_tensor},
    "torch_npu.testing.testcase": {"TestCase": TestCase, "run_tests": unittest.main},
    "torch_npu.utils": {},
    "torch_npu.utils._error_code": {},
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
