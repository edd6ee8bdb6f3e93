"""Softmax over the edges that share a node."""

import math
from typing import Any

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, INDEX_TYPES, Array, Checks, native
from ._layout import Output, address, as_index, dense, empty, strided
from ._runtime import Operator

_forward = Operator("graph_softmax", _structs.graph_softmax_args)
_backward = Operator("graph_softmax_backward", _structs.graph_softmax_backward_args)
_check = Checks("graph_softmax")
_check_backward = Checks("graph_softmax_backward")


def _scores(check: Checks, name: str, value: ArrayLike) -> Array:
    scores = check.values(name, value)
    if not scores.ndim:
        raise check.error(f"{name} is a scalar, but must be [edges] or [edges, heads]")
    check.count(name, len(scores), "edges")
    check.count(name, math.prod(scores.shape[1:]), "heads")
    return scores


def _grouping(
    check: Checks, scores: Array, index: ArrayLike | None, ptr: ArrayLike | None, num_nodes: int | None
) -> tuple[Array, dict[str, Any]]:
    """The last checks. Returns the members that both passes share, and the array that they point into."""
    edges = len(scores)
    nodes = 0 if num_nodes is None else check.integer("num_nodes", num_nodes, 1 if edges else 0)
    if index is not None and ptr is None:
        key, groups = "index", check.indices("index", index, (edges,))
    elif ptr is not None and index is None:
        key, groups = "ptr", check.indices("ptr", ptr, ("nodes + 1" if num_nodes is None else nodes + 1,))
        if not len(groups):
            raise check.error("ptr is empty, but must start with 0")
        nodes = check.count("ptr", len(groups) - 1, "nodes")
    else:
        raise check.error("give one of index and ptr")
    groups = dense(as_index(groups))
    return groups, {
        key: address(groups),
        "num_edges": edges,
        "heads": math.prod(scores.shape[1:]),
        "num_nodes": nodes,
        "dtype": FLOATS[native(scores.dtype)],
        "index_type": INDEX_TYPES[groups.dtype],
    }


def graph_softmax(
    src: ArrayLike,
    index: ArrayLike | None = None,
    ptr: ArrayLike | None = None,
    num_nodes: int | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Softmax of src [edges, ...] over the edges of each node. `out` may be `src`.

    Nodes come from `index` [edges], in any order, or from `ptr` [nodes + 1], where each one's edges start.
    """
    src = _scores(_check, "src", src)
    _check.out(out, src.shape, src.dtype)
    _groups, members = _grouping(_check, src, index, ptr, num_nodes)

    src, stride = strided(src)
    result = Output(out, src.shape, src.dtype)
    _forward(src=address(src), out=address(result.array), src_stride=stride, out_stride=result.stride, **members)
    return result.result()


def graph_softmax_backward(
    grad_out: ArrayLike,
    output: ArrayLike,
    index: ArrayLike | None = None,
    ptr: ArrayLike | None = None,
    num_nodes: int | None = None,
) -> Array:
    """The gradient of `src`, from the gradient and the result of `graph_softmax`."""
    check = _check_backward
    output = _scores(check, "output", output)
    grad_out = check.like("grad_out", grad_out, output.shape, "output", output)
    _groups, members = _grouping(check, output, index, ptr, num_nodes)

    (output, output_stride), (grad_out, grad_stride) = strided(output), strided(grad_out)
    grad_src = empty(output.shape, output.dtype)
    _backward(
        grad_out=address(grad_out),
        output=address(output),
        grad_src=address(grad_src),
        grad_out_stride=grad_stride,
        output_stride=output_stride,
        **members,
    )
    return grad_src
