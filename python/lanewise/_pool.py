"""Max pooling over a kernel map."""

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, Array, Checks, Shape, address, empty, strided
from ._map import ConvMap, map_members
from ._runtime import Operator

_forward = Operator("sparse_max_pool", _structs.sparse_max_pool_args)
_backward = Operator("sparse_max_pool_backward", _structs.sparse_max_pool_backward_args)


def _layer(check: Checks, features: ArrayLike, m: ConvMap) -> tuple[Array, Shape, dict[str, int]]:
    """The features, the output's shape, and the members that both passes share."""
    members = map_members(check, m)
    features, stride = strided(check.shaped("features", check.values("features", features), (m.num_inputs, "channels")))
    channels = features.shape[1]
    return (
        features,
        (m.num_outputs, channels),
        {
            "num_inputs": m.num_inputs,
            "num_outputs": m.num_outputs,
            "channels": channels,
            "features": address(features),
            "features_stride": stride,
            "dtype": FLOATS[features.dtype],
            **members,
        },
    )


def sparse_max_pool(features: ArrayLike, m: ConvMap, *, out: Array | None = None) -> Array:
    """The maximum of each output's active inputs. NaN wins."""
    check = Checks("sparse_max_pool")
    features, shape, members = _layer(check, features, m)
    result = check.output(out, shape, features.dtype)
    _forward(out=address(result.array), out_stride=result.stride, **members)
    return result.result()


def sparse_max_pool_backward(grad_out: ArrayLike, features: ArrayLike, m: ConvMap) -> Array:
    """The gradient of `features`. Each output's goes to the first input that holds its maximum."""
    check = Checks("sparse_max_pool_backward")
    features, shape, members = _layer(check, features, m)
    grad_out, stride = strided(check.shaped("grad_out", check.like("grad_out", grad_out, "features", features), shape))
    grad_features = empty(features.shape, features.dtype)
    _backward(grad_out=address(grad_out), grad_out_stride=stride, grad_features=address(grad_features), **members)
    return grad_features
