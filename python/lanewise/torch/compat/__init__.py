"""One module for each outside package that `patch()` serves, with an `install()` that may be called again.

They hold that package's names and conventions, and no kernels. None is imported by users.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._bridge import FLOATS, INTEGERS


def with_fallback(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """`ours` under the original's name.

    The original takes each call that has a tensor no kernel can read, that `ours` refuses, or for which it returns
    NotImplemented. So `ours` writes nothing until it can no longer refuse.
    """

    @functools.wraps(original)
    def route(*args: Any, **kwargs: Any) -> Any:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        if not all(value.is_cpu and value.dtype in FLOATS + INTEGERS for value in tensors):
            return original(*args, **kwargs)
        try:
            result = ours(*args, **kwargs)
        except (TypeError, ValueError):
            # If the original fails too, the traceback shows both reasons.
            return original(*args, **kwargs)
        return original(*args, **kwargs) if result is NotImplemented else result

    return route


def may_hold_nan(values: Tensor) -> bool:
    """True for any NaN, and for infinities of both signs. A sum is several times faster than `isnan().any()`."""
    return math.isnan(values.detach().sum())
