"""Weighted sums of rows along edges."""

from ctypes import c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import Array, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_EDGES = (
    (c_int64, "num_edges num_sources num_targets channels heads"),
    (IN, "features"),
    (INDEX, "source target ptr"),
    (IN, "weights"),
)
_forward = Operator(
    "gather_sum",
    *_EDGES,
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes features_stride out_stride"),
    (c_int32, "dtype index_type"),
)
_backward = Operator(
    "gather_sum_backward",
    *_EDGES,
    (IN, "grad_out"),
    (OUT, "grad_features grad_weights workspace"),
    (c_int64, "workspace_bytes features_stride grad_out_stride"),
    (c_int32, "dtype index_type"),
)


def _edges(
    check: Checks,
    features: ArrayLike,
    source: ArrayLike,
    target: ArrayLike | None,
    weights: ArrayLike | None,
    ptr: ArrayLike | None,
    num_targets: int | None,
) -> dict[str, Any]:
    """The members that both passes have."""
    features = check.values("features", features, ("nodes", "channels"))
    source = check.indices("source", source, ("edges",))
    (num_sources, channels), heads = features.shape, 1
    if weights is not None:
        weights = check.values("weights", weights)
        shape = source.shape if weights.ndim < 2 else (len(source), "heads")
        weights = check.like("weights", weights, shape, "features", features)
        heads = weights.shape[1] if weights.ndim == 2 else 1
        if not heads or channels % heads:
            raise check.error(f"weights has {heads} heads, which must divide the {channels} channels")
    if target is not None and ptr is None:
        target = check.indices("target", target, source.shape)
        num_targets = check.targets("num_targets", num_targets, "target", target)
    elif ptr is not None and target is None:
        ptr = check.ptr(ptr, "nodes", None if num_targets is None else check.integer("num_targets", num_targets))
        num_targets = len(ptr) - 1
    else:
        raise check.error("give one of target and ptr")
    arrays = {"features": features, "source": source, "target": target, "ptr": ptr, "weights": weights}
    sizes = {"num_edges": len(source), "num_sources": num_sources, "num_targets": num_targets}
    return {**arrays, **sizes, "channels": channels, "heads": heads, "dtype": features.dtype}


def gather_sum(
    features: ArrayLike,
    source: ArrayLike,
    target: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    ptr: ArrayLike | None = None,
    num_targets: int | None = None,
) -> Array:
    """For each target, the sum over its edges e of `weights[e] * features[source[e]]`, as [num_targets, C].

    Weights are [E], or [E, H] for H equal runs of channels. Targets come from `target` [E], in any order, or from the
    offsets `ptr` [num_targets + 1].
    """
    members = _edges(Checks("gather_sum"), features, source, target, weights, ptr, num_targets)
    out = empty((members["num_targets"], members["channels"]), members["dtype"])
    _forward(out=out, **members)
    return out


def gather_gradients(
    grad_out: ArrayLike,
    features: ArrayLike,
    source: ArrayLike,
    target: ArrayLike | None,
    weights: ArrayLike | None,
    ptr: ArrayLike | None,
    wanted: tuple[bool, bool],
) -> tuple[Array | None, Array | None]:
    """`gather_sum_backward`, for only the wanted gradients."""
    check = Checks("gather_sum_backward")
    grad_out = check.values("grad_out", grad_out, ("nodes", "channels"))
    members = _edges(check, features, source, target, weights, ptr, len(grad_out))
    check.like("grad_out", grad_out, (len(grad_out), members["channels"]), "features", members["features"])
    grad_features, grad_weights = (
        empty(like.shape, like.dtype) if want and like is not None else None
        for want, like in zip(wanted, (members["features"], members["weights"]), strict=True)
    )
    _backward(grad_out=grad_out, grad_features=grad_features, grad_weights=grad_weights, **members)
    return grad_features, grad_weights


def gather_sum_backward(
    grad_out: ArrayLike,
    features: ArrayLike,
    source: ArrayLike,
    target: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    ptr: ArrayLike | None = None,
) -> tuple[Array | None, Array | None]:
    """The gradients of `features` and of `weights`, which is None without them."""
    return gather_gradients(grad_out, features, source, target, weights, ptr, (True, True))
