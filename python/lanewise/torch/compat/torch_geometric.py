"""The softmax of PyTorch Geometric, in every layer that uses it, and the messages of `GATConv`."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._gather import gather_sum
from .._imports import when_imported
from .._softmax import softmax
from . import may_hold_nan, needs_plain_operators, rebind, with_fallback

_HOOKS = [f"_{step}_forward{pre}_hooks" for step in ("propagate", "message", "aggregate") for pre in ("", "_pre")]


def _softmax(
    src: Tensor, index: Tensor | None = None, ptr: Tensor | None = None, num_nodes: int | None = None, dim: int = 0
) -> Any:
    if needs_plain_operators(src) or not src.is_floating_point() or (ptr is not None and ptr.dim() != 1):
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


def _only_sums(nn: Any, layer: Any) -> bool:
    """Whether the layer's messages are GATConv's own, and nothing else looks at them."""
    steps = "message", "aggregate", "update"
    summing = layer.aggr_module
    return (
        all(getattr(type(layer), step) is getattr(nn.GATConv, step) and step not in vars(layer) for step in steps)
        and all(getattr(nn.GATConv, step).__module__.startswith("torch_geometric.") for step in steps)
        and type(summing) is nn.aggr.SumAggregation
        and not any([summing._forward_hooks, summing._forward_pre_hooks, *(getattr(layer, each) for each in _HOOKS)])
        and not layer.explain
    )


def _propagate(nn: Any, layer: Any, edge_index: Any, *, x: Any, alpha: Tensor, size: Any = None) -> Any:
    # A subclass's own `forward` may pass one tensor, or weights of another shape.
    features, targets = (x, x) if isinstance(x, Tensor) else x
    if features.dim() != 3 or alpha.shape[1:] != features.shape[1:2]:
        return NotImplemented
    if type(edge_index) is not Tensor or edge_index.layout != torch.strided or layer.flow != "source_to_target":
        return NotImplemented
    if needs_plain_operators(features) or not _only_sums(nn, layer):
        return NotImplemented
    # The layer's own `edge_updater` has checked these sizes against each other.
    rows = size[1] if size and size[1] is not None else len(features if targets is None else targets)
    dtype = torch.promote_types(features.dtype, alpha.dtype)
    out = gather_sum(features.flatten(1).to(dtype), edge_index[0], edge_index[1], alpha.to(dtype), num_targets=rows)
    return out.unflatten(1, features.shape[1:])


def _select_scores(layer: Any, src: Tensor, index: Any) -> Any:
    """Each edge's copy of its node's scores. PyTorch's gather is slow on such short rows, and its gradient more so."""
    if needs_plain_operators(src) or type(index) is not Tensor or layer.node_dim or src.dim() != 2:
        return NotImplemented
    return gather_sum(src, index, ptr=torch.arange(index.shape[0] + 1, dtype=index.dtype, device="cpu"))


def _patch_attention(nn: Any) -> None:
    """PyG generates a class's `propagate` when its first layer is made."""
    generate = nn.GATConv._set_jittable_templates

    def wrap(kind: Any) -> None:
        if "collect" in vars(kind) and kind.propagate is kind._jinja_propagate:
            kind.propagate = with_fallback(partial(_propagate, nn), kind.propagate)

    def generate_and_wrap(layer: Any, *args: Any, **kwargs: Any) -> None:
        generate(layer, *args, **kwargs)
        wrap(type(layer))

    nn.GATConv._index_select = with_fallback(_select_scores, nn.GATConv._index_select)
    nn.GATConv._set_jittable_templates = generate_and_wrap
    wrap(nn.GATConv)


def _patch(package: Any) -> None:
    rebind(package.utils.softmax, with_fallback(_softmax, package.utils.softmax), "torch_geometric")
    if hasattr(package.nn.GATConv, "_set_jittable_templates"):
        _patch_attention(package.nn)


def enable() -> None:
    when_imported("torch_geometric", _patch)
