"""One module for each outside package that `patch()` serves, with an `install()` that may be called again.

They hold that package's names and conventions, and no kernels. None is imported by users.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._bridge import FLOATS, INTEGERS


def with_fallback(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """`ours` under the original's name. A call with a tensor that no kernel can read goes to the original."""

    @functools.wraps(original)
    def route(*args: Any, **kwargs: Any) -> Any:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        readable = all(value.is_cpu and value.dtype in FLOATS + INTEGERS for value in tensors)
        return (ours if readable else original)(*args, **kwargs)

    return route
