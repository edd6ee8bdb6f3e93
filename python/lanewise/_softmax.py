"""Softmax over the edges that share a node."""

import math
from ctypes import c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import Array, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_forward = Operator(
    "graph_softmax",
    (c_int64, "num_edges heads num_nodes"),
    (IN, "src"),
    (INDEX, "index ptr"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes src_stride out_stride"),
    (c_int32, "dtype index_type"),
)
_backward = Operator(
    "graph_softmax_backward",
    (c_int64, "num_edges heads num_nodes"),
    (IN, "grad_out output"),
    (INDEX, "index ptr"),
    (OUT, "grad_src workspace"),
    (c_int64, "workspace_bytes grad_out_stride output_stride grad_src_stride"),
    (c_int32, "dtype index_type"),
)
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
) -> dict[str, Any]:
    """The members that both passes share."""
    edges = len(scores)
    nodes = 0 if num_nodes is None else check.integer("num_nodes", num_nodes, 1 if edges else 0)
    if index is not None and ptr is None:
        key, groups = "index", check.indices("index", index, (edges,))
    elif ptr is not None and index is None:
        key, groups = "ptr", check.ptr(ptr, "nodes", None if num_nodes is None else nodes)
        nodes = len(groups) - 1
    else:
        raise check.error("give one of index and ptr")
    heads = math.prod(scores.shape[1:])
    return {key: groups, "num_edges": edges, "heads": heads, "num_nodes": nodes, "dtype": scores.dtype}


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
    members = _grouping(_check, src, index, ptr, num_nodes)
    out = _check.out(out, src.shape, src.dtype)
    _forward(src=src, out=out, **members)
    return out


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
    members = _grouping(check, output, index, ptr, num_nodes)
    grad_src = empty(output.shape, output.dtype)
    _backward(grad_out=grad_out, output=output, grad_src=grad_src, **members)
    return grad_src
