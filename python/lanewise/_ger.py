"""The rank-1 update."""

from ctypes import c_double, c_int32, c_int64

from numpy.typing import ArrayLike

from ._arrays import NUMBERS, Array
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, OUT

_ger = Operator(
    "ger",
    (c_int64, "rows cols"),
    (c_double, "alpha"),
    (IN, "x y a"),
    (OUT, "out"),
    (c_int64, "x_stride y_stride a_stride out_stride"),
    (c_int32, "dtype reserved"),
)
_check = Checks("ger")


def ger(
    x: ArrayLike, y: ArrayLike, a: ArrayLike | None = None, alpha: float = 1.0, *, out: Array | None = None
) -> Array:
    """`a + alpha * outer(x, y)`, for x [M], y [N] and a [M, N]. `out` may be `a`.

    Also takes int32 and int16, which wrap; alpha is then truncated toward zero.
    """
    x = _check.values("x", x, ("M",), NUMBERS)
    y = _check.like("y", y, ("N",), "x", x)
    shape = (len(x), len(y))
    a = None if a is None else _check.like("a", a, shape, "x", x)
    alpha = _check.real("alpha", alpha)
    out = _check.out(out, shape, x.dtype)
    _ger(rows=len(x), cols=len(y), alpha=alpha, x=x, y=y, a=a, out=out, dtype=x.dtype)
    return out
