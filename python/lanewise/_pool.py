"""Max pooling over a kernel map."""

from ctypes import c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import Array, empty
from ._checks import Checks
from ._map import MAP, ConvMap, check_map
from ._operator import Operator
from ._structs import IN, OUT

_LAYER = (c_int64, "num_inputs num_outputs channels"), *MAP
_forward = Operator(
    "sparse_max_pool",
    *_LAYER,
    (IN, "features"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes features_stride out_stride"),
    (c_int32, "dtype reserved"),
    (c_int64, "max_pairs"),
)
_backward = Operator(
    "sparse_max_pool_backward",
    *_LAYER,
    (IN, "grad_out features"),
    (OUT, "grad_features workspace"),
    (c_int64, "workspace_bytes grad_out_stride features_stride grad_features_stride"),
    (c_int32, "dtype reserved"),
    (c_int64, "max_pairs"),
)


def _layer(check: Checks, features: ArrayLike, m: ConvMap) -> tuple[Array, dict[str, Any]]:
    """The checked features, and the other members that both passes share."""
    members = check_map(check, m)
    features = check.values("features", features, (members["num_inputs"], "channels"))
    members.update(channels=features.shape[1], dtype=features.dtype)
    return features, members


def sparse_max_pool(features: ArrayLike, m: ConvMap, *, out: Array | None = None) -> Array:
    """The maximum of each output's active inputs. NaN wins."""
    check = Checks("sparse_max_pool")
    features, members = _layer(check, features, m)
    out = check.out(out, (m.num_outputs, features.shape[1]), features.dtype)
    _forward(features=features, out=out, **members)
    return out


def sparse_max_pool_backward(grad_out: ArrayLike, features: ArrayLike, m: ConvMap) -> Array:
    """The gradient of `features`. Each output's goes to the first input that holds its maximum."""
    check = Checks("sparse_max_pool_backward")
    features, members = _layer(check, features, m)
    grad_out = check.like("grad_out", grad_out, (m.num_outputs, features.shape[1]), "features", features)
    grad_features = empty(features.shape, features.dtype)
    _backward(grad_out=grad_out, features=features, grad_features=grad_features, **members)
    return grad_features
