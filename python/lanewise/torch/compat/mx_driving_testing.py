"""As much of `torch_npu.testing` as DrivingSDK's tests use."""

import random
import unittest
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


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


MODULES: dict[str, dict[str, Any]] = {
    "torch_npu.testing": {},
    "torch_npu.testing.common_utils": {"create_common_tensor": _create_common_tensor},
    "torch_npu.testing.testcase": {"TestCase": TestCase, "run_tests": unittest.main},
}
