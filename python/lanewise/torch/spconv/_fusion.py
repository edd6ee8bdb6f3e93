"""Which modules may be computed as part of another, and batch norm as a scale and a shift."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as hooks

from .._bridge import widened

Methods = tuple[tuple[str, Any], ...]


def own_methods(kind: type[nn.Module], *names: str) -> Methods:
    """The methods as the class's own file wrote them. One that has been patched already matches nothing."""
    methods = ((name, getattr(kind, name)) for name in names)
    return tuple(
        (name, m if getattr(m, "__globals__", {}).get("__name__") == kind.__module__ else ()) for name, m in methods
    )


RELU = own_methods(nn.ReLU, "forward")
_NORM, _SYNC_NORM = own_methods(nn.BatchNorm1d, "forward"), own_methods(nn.SyncBatchNorm, "forward")


def is_plain(module: nn.Module, methods: Methods) -> bool:
    """Whether calling `module` runs those methods and nothing else, so that no one can miss the call."""
    kind = type(module)
    return (
        all(getattr(kind, name, None) is method and name not in module.__dict__ for name, method in methods)
        and kind.__call__ is nn.Module.__call__
        # PyTorch's tracers replace that method themselves.
        and (torch.compiler.is_compiling() or nn.Module.__call__ is nn.Module._wrapped_call_impl)
        and not (module._forward_hooks or module._forward_pre_hooks)
        and not (module._backward_hooks or module._backward_pre_hooks)
        and not (hooks._global_forward_hooks or hooks._global_forward_pre_hooks)
        and not (hooks._global_backward_hooks or hooks._global_backward_pre_hooks)
    )


def fold_batch_norm(module: nn.Module) -> tuple[Tensor, Tensor] | None:
    """The scale and shift that `module` amounts to, if it is a batch norm that uses its running statistics.

    Nothing is cached: an optimizer or a write to `.data` can change a parameter and leave no trace.
    """
    if not isinstance(module, (nn.BatchNorm1d, nn.SyncBatchNorm)) or module.training:
        return None
    if module.running_mean is None or module.running_var is None:
        return None
    if not (is_plain(module, _NORM) or is_plain(module, _SYNC_NORM)):
        return None
    return scale_and_shift(module.running_mean, module.running_var, module.weight, module.bias, module.eps)


def scale_and_shift(
    mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor]:
    scale = torch.rsqrt(widened(variance) + eps)
    if weight is not None:
        scale = scale * weight
    shift = -mean * scale
    return scale, shift if bias is None else shift + bias


def apply_epilogue(
    features: Tensor, scale: Tensor | None, bias: Tensor | None, residual: Tensor | None, relu: bool
) -> Tensor:
    """What `lanewise::sparse_conv` does to its sums, for features that come from elsewhere."""
    result = features if scale is None else features * scale
    for term in (bias, residual):
        if term is not None:
            result = result + term
    return (result.relu() if relu else result).to(features.dtype)
