"""The rank-1 update."""

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import NUMBERS, Array, Checks
from ._layout import Output, address, strided
from ._runtime import Operator

_ger = Operator("ger", _structs.ger_args)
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
    _check.out(out, shape, x.dtype)

    (x, x_stride), (y, y_stride) = strided(x), strided(y)
    result = Output(out, shape, x.dtype)
    args = _ger.arguments(
        rows=shape[0],
        cols=shape[1],
        alpha=alpha,
        x=address(x),
        y=address(y),
        out=address(result.array),
        x_stride=x_stride,
        y_stride=y_stride,
        out_stride=result.stride,
        dtype=NUMBERS[x.dtype],
    )
    if a is not None:
        a, args.a_stride = strided(a)
        args.a = address(a)
    _ger.run(args)
    return result.result()
