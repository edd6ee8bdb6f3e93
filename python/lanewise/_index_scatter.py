"""Reducing rows by an index."""

import math
from ctypes import c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import INT32, Array, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_SIZES, _TYPES = (c_int64, "num_rows num_targets channels"), (c_int32, "reduce dtype index_type reserved")
_forward = Operator(
    "scatter",
    _SIZES,
    (IN, "src"),
    (INDEX, "index"),
    (OUT, "out arg workspace"),
    (c_int64, "workspace_bytes src_stride out_stride"),
    _TYPES,
    python_members={"num_targets": "size"},
)
_backward = Operator(
    "scatter_backward",
    _SIZES,
    (OUT, "grad_src"),
    (INDEX, "index"),
    (IN, "grad_out arg"),
    (OUT, "workspace"),
    (c_int64, "workspace_bytes grad_src_stride grad_out_stride"),
    _TYPES,
)

_REDUCTIONS = ("max", "sum", "mean", "min")
PICKING = ("max", "min")


def _members(check: Checks, name: str, values: Array, reduce: str) -> dict[str, Any]:
    """Those that both passes share. Every axis of the values but the first counts as channels."""
    code = check.choice("reduce", reduce, _REDUCTIONS)
    if not values.ndim:
        raise check.error(f"{name} is a scalar, but must have rows")
    check.count(name, len(values), "rows")
    channels = check.count(name, math.prod(values.shape[1:]), "channels")
    return {"channels": channels, "reduce": code, "dtype": values.dtype}


def scatter(
    src: ArrayLike, index: ArrayLike, reduce: str = "sum", *, size: int | None = None, return_arg: bool = False
) -> Any:
    """The "sum", "mean", "max" or "min" of the rows of src [N, ...] that share an index [N], as [size, ...].

    A row that no index names is 0. With `return_arg`, also the first row of src that holds each result, or N.
    """
    check = Checks("scatter")
    src = check.values("src", src)
    members = _members(check, "src", src, reduce)
    index = check.indices("index", index, src.shape[:1])
    if return_arg and reduce not in PICKING:
        raise check.error(f"return_arg needs reduce='max' or 'min', not {reduce!r}")
    size = check.targets("size", size, "index", index)
    out = empty((size, *src.shape[1:]), src.dtype)
    arg = empty(out.shape, INT32) if return_arg else None
    _forward(num_rows=len(src), num_targets=size, src=src, index=index, out=out, arg=arg, **members)
    return out if arg is None else (out, arg)


def scatter_backward(grad_out: ArrayLike, index: ArrayLike, reduce: str = "sum", arg: ArrayLike | None = None) -> Array:
    """The gradient of `src`. "max" and "min" need the forward call's `arg`."""
    check = Checks("scatter_backward")
    grad_out = check.values("grad_out", grad_out)
    members = _members(check, "grad_out", grad_out, reduce)
    index = check.indices("index", index, ("rows",))
    if arg is not None:
        arg = check.indices("arg", arg, grad_out.shape)
        members["arg"] = arg if arg.dtype == INT32 else arg.astype("int64").clip(-1, len(index)).astype(INT32)
    elif reduce in PICKING:
        raise check.error(f"reduce={reduce!r} needs arg, from scatter(..., return_arg=True)")
    grad = empty((len(index), *grad_out.shape[1:]), grad_out.dtype)
    _backward(num_rows=len(index), num_targets=len(grad_out), grad_src=grad, index=index, grad_out=grad_out, **members)
    return grad
