"""The rank-1 update."""

from typing import Any

import torch
from torch import Tensor

from .. import _ger as numpy_layer
from ._bridge import check, operator

_ger = operator("ger(Tensor x, Tensor y, Tensor? a, float alpha) -> Tensor")(numpy_layer.ger)


@_ger.register_fake
def _(x: Tensor, y: Tensor, a: Tensor | None, alpha: float) -> Tensor:
    return x.new_empty((x.shape[0], y.shape[0]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, y, _, ctx.alpha = inputs
    ctx.save_for_backward(x, y)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, y = ctx.saved_tensors
    needs_x, needs_y, needs_a = ctx.needs_input_grad[:3]
    return (
        grad.mv(y) * ctx.alpha if needs_x else None,
        grad.t().mv(x) * ctx.alpha if needs_y else None,
        grad if needs_a else None,
        None,
    )


_ger.register_autograd(_gradients, setup_context=_save)


def ger(x: Tensor, y: Tensor, a: Tensor | None = None, alpha: float = 1.0) -> Tensor:
    """`a + alpha * outer(x, y)`, for x [M] and y [N]. As in `torch.addr`, types are promoted and `a` is broadcast."""
    check("ger", x=x, y=y, a=a)
    dtype = torch.promote_types(x.dtype, y.dtype)
    if a is not None:
        dtype = torch.promote_types(dtype, a.dtype)
        a, shape = a.to(dtype), (x.numel(), y.numel())
        # Any other shape is left for the operator to refuse by name.
        fits = a.dim() <= 2 and all(a.shape[axis] == shape[axis] or a.shape[axis] == 1 for axis in range(-a.dim(), 0))
        if fits and (a.dim() < 2 or a.shape != shape):
            a = a.expand(shape)
    out: Tensor = _ger(x.to(dtype), y.to(dtype), a, alpha)
    return out
