"""The rank-1 update."""

from typing import Any

import torch
from torch import Tensor

from .. import _ger as numpy_layer
from ._bridge import check, fake, operator
from ._derivatives import derive, total

_ger = operator("ger(Tensor x, Tensor y, Tensor? a, float alpha) -> Tensor")(numpy_layer.ger)


@fake(_ger)
def _(x: Tensor, y: Tensor, a: Tensor | None, alpha: float) -> Tensor:
    return x.new_empty((x.shape[0], y.shape[0]))


def _gradients(kept: Any, needed: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, y, alpha = kept
    # Before alpha, a sum may be too large for 16 bits.
    return (
        (grad.float().mv(y.float()) * alpha).to(x.dtype) if needed[0] else None,
        (grad.float().t().mv(x.float()) * alpha).to(y.dtype) if needed[1] else None,
        grad if needed[2] else None,
    )


def _tangent(kept: Any, dx: Tensor | None, dy: Tensor | None, da: Tensor | None, _alpha: None) -> Tensor | None:
    x, y, alpha = kept
    return total(
        *(_ger(u, v, None, alpha) for u, v in ((dx, y), (x, dy)) if u is not None and v is not None),
        da if da is None else da.clone(),
    )


derive(_ger, lambda _out, x, y, _a, alpha: (x, y, alpha), _gradients, _tangent)


def ger(x: Tensor, y: Tensor, a: Tensor | None = None, alpha: float | Tensor = 1.0) -> Tensor:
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
    x, y = x.to(dtype), y.to(dtype)
    if isinstance(alpha, Tensor):
        if alpha.numel() != 1:
            raise ValueError(f"ger: alpha has shape {list(alpha.shape)}, but must be one number")
        if dtype.is_floating_point:
            # The operator takes a number, which autograd and traces would hold for a constant. This rounds as it does.
            scaled = y.float() * alpha.reshape(()).float()
            return ger(x.float(), scaled, a if a is None else a.float()).to(dtype)
        if torch.jit.is_tracing():
            return ger(x, y * alpha.reshape(()).to(dtype), a)
    out: Tensor = _ger(x, y, a, float(alpha) if isinstance(alpha, Tensor) else alpha)
    return out
