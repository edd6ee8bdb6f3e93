"""Reducing rows by an index."""

from typing import Any

import torch
from torch import Tensor

from .. import _index_scatter as numpy_layer
from .._arrays import Array
from ._bridge import absent, check, fake, operator
from ._derivatives import derive


@operator("scatter(Tensor src, Tensor index, str reduce, SymInt? size, bool return_arg) -> (Tensor, Tensor)")
def _forward(src: Array, index: Array, reduce: str, size: int | None, return_arg: bool) -> Any:
    results = numpy_layer.scatter(src, index, reduce, size=size, return_arg=return_arg)
    return results if return_arg else (results, None)


@fake(_forward)
def _(src: Tensor, _index: Tensor, _reduce: str, size: Any, return_arg: bool) -> tuple[Tensor, Tensor]:
    out = src.new_empty(torch.library.get_ctx().new_dynamic_size() if size is None else size, *src.shape[1:])
    return out, out.new_empty(out.shape, dtype=torch.int32) if return_arg else absent()


_backward = operator("scatter_backward(Tensor grad_out, Tensor index, str reduce, Tensor? arg) -> Tensor")(
    numpy_layer.scatter_backward
)


@fake(_backward)
def _(grad_out: Tensor, index: Tensor, _reduce: str, _arg: Tensor | None) -> Tensor:
    return grad_out.new_empty(index.shape[0], *grad_out.shape[1:])


def _keep(results: Any, src: Tensor, index: Tensor, reduce: str, _size: Any, has_arg: bool) -> Any:
    lacks_arg = reduce in numpy_layer.PICKING and not has_arg
    return index, reduce, results[0].shape[0], results[1] if has_arg else None, src if lacks_arg else None


def _arg(kept: Any) -> Any:
    *grouping, arg, src = kept
    return arg if src is None else _forward(src.detach(), *grouping, True)[1]


def _spread(kept: Any, targets: Tensor, *_rest: None) -> Any:
    return _backward(targets, *kept[:2], _arg(kept))


def _collect(kept: Any, rows: Tensor) -> Any:
    """The reduction with each extreme's place held fixed. It is linear, and the transpose of `_spread`."""
    if (arg := _arg(kept)) is None:
        return _forward(rows, *kept[:3], False)[0]
    return torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])]).gather(0, arg.long())


derive(
    _forward,
    _keep,
    lambda kept, _needed, grad, _arg: (_spread(kept, grad),),
    lambda kept, change, *_rest: (_collect(kept, change), None),
)
derive(
    _backward,
    lambda _result, grad_out, index, reduce, arg: (index, reduce, grad_out.shape[0], arg, None),
    lambda kept, _needed, grad: (_collect(kept, grad),),
    _spread,
)


def scatter(
    src: Tensor, index: Tensor, reduce: str = "sum", *, size: int | None = None, return_arg: bool = False
) -> Any:
    """`lanewise.scatter`, with a gradient. That of a maximum or a minimum goes to the first row that holds it."""
    check("scatter", src=src, index=index)
    needs_arg = reduce in numpy_layer.PICKING and src.requires_grad and torch.is_grad_enabled()
    out, arg = _forward(src, index, reduce, size, return_arg or needs_arg)
    return (out, arg) if return_arg else out
