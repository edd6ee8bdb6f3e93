"""Max pooling over a kernel map."""

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, Array, Checks
from ._layout import Output, address, empty, strided
from ._map import ConvMap, check_map
from ._runtime import Operator

_forward = Operator("sparse_max_pool", _structs.sparse_max_pool_args)
_backward = Operator("sparse_max_pool_backward", _structs.sparse_max_pool_backward_args)


def _features(check: Checks, features: ArrayLike, m: ConvMap) -> Array:
    check_map(check, m)
    return check.values("features", features, (m.num_inputs, "channels"))


def _layer(features: Array, m: ConvMap) -> tuple[Array, dict[str, int]]:
    """The members that both passes share, and the array that they point into."""
    features, stride = strided(features)
    return features, {
        "num_inputs": m.num_inputs,
        "num_outputs": m.num_outputs,
        "channels": features.shape[1],
        "features": address(features),
        "features_stride": stride,
        "dtype": FLOATS[features.dtype],
        **m._members,
    }


def sparse_max_pool(features: ArrayLike, m: ConvMap, *, out: Array | None = None) -> Array:
    """The maximum of each output's active inputs. NaN wins."""
    check = Checks("sparse_max_pool")
    features = _features(check, features, m)
    shape = (m.num_outputs, features.shape[1])
    check.out(out, shape, features.dtype)

    features, members = _layer(features, m)
    result = Output(out, shape, features.dtype)
    _forward(out=address(result.array), out_stride=result.stride, **members)
    return result.result()


def sparse_max_pool_backward(grad_out: ArrayLike, features: ArrayLike, m: ConvMap) -> Array:
    """The gradient of `features`. Each output's goes to the first input that holds its maximum."""
    check = Checks("sparse_max_pool_backward")
    features = _features(check, features, m)
    grad_out = check.like("grad_out", grad_out, (m.num_outputs, features.shape[1]), "features", features)

    (features, members), (grad_out, stride) = _layer(features, m), strided(grad_out)
    grad_features = empty(features.shape, features.dtype)
    _backward(grad_out=address(grad_out), grad_out_stride=stride, grad_features=address(grad_features), **members)
    return grad_features
