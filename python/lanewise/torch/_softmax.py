"""Softmax over the edges that share a node."""

from typing import Any

import torch
from torch import Tensor

from .. import _softmax as numpy_layer
from ._bridge import check, fake, is_traced_size, operator
from ._derivatives import derive, total

_forward = operator("graph_softmax(Tensor src, Tensor? index, Tensor? ptr, SymInt? num_nodes) -> Tensor")(
    numpy_layer.graph_softmax
)
_backward = operator("graph_softmax_backward(Tensor grad_out, Tensor output, Tensor? index, Tensor? ptr) -> Tensor")(
    numpy_layer.graph_softmax_backward
)


@fake(_forward)
@fake(_backward)
def _(scores: Tensor, *_rest: object) -> Tensor:
    return scores.new_empty(scores.shape)


def _slope(kept: Any, change: Tensor, *_groups: None) -> Any:
    """The Jacobian is symmetric, so this is the tangent and the gradient."""
    return _backward(change, *kept)


derive(
    _forward,
    lambda output, _src, index, ptr, _nodes: (output, index, ptr),
    lambda kept, _needed, grad: (_slope(kept, grad),),
    _slope,
)


def _node_sums(values: Tensor, index: Tensor, ptr: Tensor | None) -> Tensor:
    """For each edge, the sum over its node."""
    # Each edge stands for its node by the node's first place in sorted order, so memory follows the edges.
    nodes = (
        index.contiguous() if ptr is None else torch.repeat_interleave(ptr.long().diff(), output_size=values.shape[0])
    )
    places = torch.searchsorted(nodes.sort().values, nodes)
    # In float32 a long sum would drift.
    wide = values.double()
    return torch.zeros_like(wide).index_add(0, places, wide).float()[places]


def _second_gradients(kept: Any, _needed: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
    """Models that train on forces, or with a gradient penalty, differentiate PyG's softmax twice."""
    grad_out, output, *groups = kept
    mean_out, mean = (_node_sums(each.float() * output, *groups) for each in (grad_out, grad))
    return _backward(grad, output, *groups), (grad * (grad_out - mean_out) - grad_out * mean).to(output.dtype)


def _second_tangent(kept: Any, d_grad: Tensor | None, d_output: Tensor | None, *_groups: None) -> Tensor | None:
    grad_out, output, *groups = kept
    terms = [] if d_grad is None else [_backward(d_grad, output, *groups)]
    if d_output is not None:
        mean, d_mean = (_node_sums(grad_out.float() * each, *groups) for each in (output, d_output))
        terms.append((d_output * (grad_out - mean) - output * d_mean).to(output.dtype))
    return total(*terms)


derive(_backward, lambda _result, *arguments: arguments, _second_gradients, _second_tangent)


def softmax(
    src: Tensor, index: Tensor | None = None, ptr: Tensor | None = None, num_nodes: int | None = None, dim: int = 0
) -> Tensor:
    """`torch_geometric.utils.softmax`: a softmax along `dim` over the edges of each node.

    Nodes come from `ptr` [nodes + 1] if it is given, or else from `index` [edges], in any order.
    """
    check("softmax", src=src, index=index, ptr=ptr)
    if not -src.dim() <= dim < src.dim():
        raise ValueError(f"softmax: dim is {dim}, but src has {src.dim()} axes")
    if ptr is not None:
        index = num_nodes = None
    elif is_traced_size(num_nodes):
        num_nodes = None
    out: Tensor = _forward(src.movedim(dim, 0) if dim else src, index, ptr, num_nodes)
    # Callers may `view` the result, as they can PyG's.
    return out.movedim(0, dim).contiguous() if dim else out


def graph_softmax(src: Tensor, index: Tensor) -> Tensor:
    """Softmax of src [edges, heads] over the edges that share a node in `index` [edges]."""
    check("graph_softmax", src=src, index=index)
    out: Tensor = _forward(src, index, None, None)
    return out
