"""Softmax over the edges that share a node."""

from typing import Any

import torch
from torch import Tensor

from .. import _softmax as numpy_layer
from ._bridge import check, operator

_forward = operator("graph_softmax(Tensor src, Tensor? index, Tensor? ptr, SymInt? num_nodes) -> Tensor")(
    numpy_layer.graph_softmax
)
_backward = operator("graph_softmax_backward(Tensor grad_out, Tensor output, Tensor? index, Tensor? ptr) -> Tensor")(
    numpy_layer.graph_softmax_backward
)


@_forward.register_fake
@_backward.register_fake
def _(scores: Tensor, *_rest: object) -> Tensor:
    return scores.new_empty(scores.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[1:3])


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _backward(grad, *ctx.saved_tensors), None, None, None


def _save_second(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _second_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    """Models that train on forces, or with a gradient penalty, differentiate PyG's softmax twice."""
    grad_out, output, index, ptr = ctx.saved_tensors
    # Each edge stands for its node by the node's first place in sorted order, so memory follows the edges.
    nodes = (
        index.contiguous() if ptr is None else torch.repeat_interleave(ptr.long().diff(), output_size=output.shape[0])
    )
    places = torch.searchsorted(nodes.sort().values, nodes)

    def expectation(values: Tensor) -> Tensor:
        terms: Tensor = values.float() * output
        return torch.zeros_like(terms).index_add(0, places, terms)[places]

    grad_output = grad * (grad_out - expectation(grad_out)) - grad_out * expectation(grad)
    return _backward(grad, output, index, ptr), grad_output.to(output.dtype), None, None


_forward.register_autograd(_gradients, setup_context=_save)
_backward.register_autograd(_second_gradients, setup_context=_save_second)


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
    out: Tensor = _forward(src.movedim(dim, 0) if dim else src, index, ptr, num_nodes)
    # Callers may `view` the result, as they can PyG's.
    return out.movedim(0, dim).contiguous() if dim else out


def graph_softmax(src: Tensor, index: Tensor) -> Tensor:
    """Softmax of src [edges, heads] over the edges that share a node in `index` [edges]."""
    check("graph_softmax", src=src, index=index)
    out: Tensor = _forward(src, index, None, None)
    return out
