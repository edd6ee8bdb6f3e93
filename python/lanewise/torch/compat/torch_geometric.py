"""The softmax of PyTorch Geometric, in every layer that uses it."""

import math
import sys
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._bridge import is_recorded
from .._imports import when_imported
from .._softmax import softmax
from . import may_hold_nan, with_fallback


def _needs_plain_operators(src: Tensor) -> bool:
    """Whether the call is transformed, or recorded for a runtime that does not know our operator."""
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return True
    # `lanewise.onnx.export` traces before it calls PyTorch's exporter, and so keeps the operator.
    return torch.onnx.is_in_onnx_export() if torch.compiler.is_compiling() else is_recorded(src)


def _softmax(
    src: Tensor, index: Tensor | None = None, ptr: Tensor | None = None, num_nodes: int | None = None, dim: int = 0
) -> Any:
    if _needs_plain_operators(src) or not src.is_floating_point() or (ptr is not None and ptr.dim() != 1):
        return NotImplemented
    # By `ptr`, and not by `index`, PyG gives 0 to a group that is all -inf, where the kernel gives NaN.
    if ptr is not None and torch.compiler.is_compiling():
        # A graph cannot branch on the result. The inner fill changes no score, but keeps NaN out of the gradient.
        masked = src == -math.inf
        return softmax(src.masked_fill(masked, -math.inf), ptr=ptr, dim=dim).masked_fill(masked, 0)
    out = softmax(src, index, ptr, num_nodes, dim)
    if ptr is not None and may_hold_nan(out):
        return NotImplemented
    # Our backward pass reads the result. PyG's does not, so its callers may overwrite it.
    return out.clone() if out.requires_grad else out


def _patch(package: Any) -> None:
    original = package.utils.softmax
    patched = with_fallback(_softmax, original)
    # TorchScript compiles source, so it is given the original's.
    vars(patched)["__prepare_scriptable__"] = lambda: original
    # Each layer's module has bound the function under its own name by now.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch_geometric" and getattr(module, "__dict__", {}).get("softmax") is original:
            vars(module)["softmax"] = patched


def enable() -> None:
    when_imported("torch_geometric", _patch)
