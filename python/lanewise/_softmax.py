"""Softmax over the edges that share a node."""

import math
from typing import Any

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, INDEX_TYPES, Array, Checks, address, dense, empty, strided
from ._runtime import Operator

_forward = Operator("graph_softmax", _structs.graph_softmax_args)
_backward = Operator("graph_softmax_backward", _structs.graph_softmax_backward_args)
_check = Checks("graph_softmax")
_check_backward = Checks("graph_softmax_backward")


def _grouping(
    check: Checks, name: str, scores: Array, index: ArrayLike | None, ptr: ArrayLike | None, num_nodes: int | None
) -> tuple[Array, dict[str, Any]]:
    """The members that both passes share, and the array that they point into."""
    if not scores.ndim:
        raise check.error(f"{name} is a scalar, but must be [edges] or [edges, heads]")
    edges = len(scores)
    nodes = 0 if num_nodes is None else check.integer("num_nodes", num_nodes, 1 if edges else 0)
    if index is not None and ptr is None:
        key, groups = "index", dense(check.shaped("index", check.indices("index", index), (edges,)))
    elif ptr is not None and index is None:
        key, groups = (
            "ptr",
            dense(check.shaped("ptr", check.indices("ptr", ptr), ("nodes + 1" if num_nodes is None else nodes + 1,))),
        )
        if not len(groups):
            raise check.error("ptr is empty, but must start with 0")
        nodes = len(groups) - 1
    else:
        raise check.error("give one of index and ptr")
    return groups, {
        key: address(groups),
        "num_edges": edges,
        "heads": math.prod(scores.shape[1:]),
        "num_nodes": nodes,
        "dtype": FLOATS[scores.dtype],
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
    src, stride = strided(_check.values("src", src))
    _groups, members = _grouping(_check, "src", src, index, ptr, num_nodes)
    result = _check.output(out, src.shape, src.dtype)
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
    output, output_stride = strided(check.values("output", output))
    _groups, members = _grouping(check, "output", output, index, ptr, num_nodes)
    grad_out, grad_stride = strided(
        check.shaped("grad_out", check.like("grad_out", grad_out, "output", output), output.shape)
    )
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
