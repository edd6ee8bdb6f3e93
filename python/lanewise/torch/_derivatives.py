"""Gives an operator its gradient, its tangent and `vmap`.

They are registered with the dispatcher, as those of PyTorch's own operators are. So they nest under `torch.func`, and
hold in compiled and exported graphs too. `torch.library.custom_op` has no tangent, and silently gives 0 for one.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

# An overload of `torch.ops.lanewise`.
Operator = Any
Rule = Callable[..., Any]


class _Rules(NamedTuple):
    keep: Rule
    gradients: Rule
    tangent: Rule


_rules: dict[Operator, _Rules] = {}


def derive(op: Operator, keep: Rule, gradients: Rule, tangent: Rule) -> None:
    """Without this, asking for any derivative of `op` raises. Rules that call operators have derivatives in turn.

    `keep(results, *arguments)` is a tuple of what the other two need.
    `gradients(kept, needed, *grads)` has one for each argument, up to the last that can have one.
    `tangent(kept, *tangents)` has one for each result, or None for a result that has none.
    Among `grads` and `tangents`, None stands for zeros, and not all are None.
    """
    _rules[op] = _Rules(keep, gradients, tangent)


def total(*terms: Tensor | None) -> Tensor | None:
    """The sum of the terms that are not None, if there are any."""
    given = [term for term in terms if term is not None]
    return reduce(torch.add, given) if given else None


def _rules_of(op: Operator) -> _Rules:
    if op not in _rules:
        raise NotImplementedError(f"{op._opname}: this operator has no derivative; detach its inputs")
    return _rules[op]


def _kept(ctx: Any, unpack: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> list[Any]:
    return [
        other if tensor is None else unpack(tensor) for tensor, other in zip(ctx.saved_tensors, ctx.others, strict=True)
    ]


def _function(op: Operator) -> Any:
    def forward(ctx: Any, below: Callable[[], Any], *arguments: Any) -> Any:
        results = below()
        kept = _rules[op].keep(results, *arguments) if op in _rules else ()
        tensors = [each if isinstance(each, Tensor) else None for each in kept]
        ctx.others = [None if isinstance(each, Tensor) else each for each in kept]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        return results

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        found = _rules_of(op).gradients(_kept(ctx), needed, *grads) if any(g is not None for g in grads) else ()
        return None, *found, *[None] * (len(needed) - len(found))

    def jvp(ctx: Any, _below: None, *tangents: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which an outer `jvp` would take for a constant.
        with forward_ad._set_fwd_grad_enabled(True):
            return _rules_of(op).tangent(_kept(ctx, lambda tensor: forward_ad.unpack_dual(tensor).primal), *tangents)

    methods = {each.__name__: staticmethod(each) for each in (forward, backward, jvp)}
    return type(op._opname, (torch.autograd.Function,), methods)


def autograd_kernel(op: Operator) -> Callable[..., Any]:
    # `Function.apply` would hand the call to `torch.func`, which is what dispatched it.
    function = _function(op)
    apply = super(torch.autograd.Function, function).apply  # type: ignore[misc, unused-ignore]

    def kernel(keys: Any, *arguments: Any) -> Any:
        def run() -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

        modes = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

        def run_in_outer_modes() -> Any:
            with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
                return run()

        if torch._C._are_functorch_transforms_active():
            with enable_single_level_autograd_function():
                return apply(run_in_outer_modes, *arguments)
        if forward_ad._current_level >= 0 or (
            modes[0] and any(isinstance(each, Tensor) and each.requires_grad for each in arguments)
        ):
            return apply(run, *arguments)
        return run()

    return kernel


def looped(op: Operator) -> Rule:
    """A rule for `vmap`: one call for each item of the batch."""

    def rule(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        def item(value: Any, axis: Any, i: int) -> Any:
            if not isinstance(axis, int):
                return value
            # An empty batch takes its results' shapes from a call on zeros.
            return value.select(axis, i) if info.batch_size else value.sum(axis, dtype=value.dtype)

        def stack(items: Any) -> Tensor:
            return torch.stack(items)[: info.batch_size]

        calls = [op(*map(item, arguments, axes, [i] * len(axes))) for i in range(max(info.batch_size, 1))]
        if isinstance(calls[0], Tensor):
            return stack(calls), 0
        return tuple(map(stack, zip(*calls, strict=True))), (0,) * len(calls[0])

    return rule
