"""Sparse convolution over a kernel map."""

from ctypes import byref, c_int64
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _library, _structs
from ._arrays import (
    BFLOAT16,
    FLOAT32,
    FLOATS,
    UINT8,
    Array,
    Checks,
    DType,
    Shape,
    address,
    dense,
    dtype_name,
    empty,
    optional_address,
    strided,
)
from ._map import ConvMap, map_members
from ._runtime import Operator, context
from ._structs import MAX_DIMS, Axes

_pack = Operator("pack_weight", _structs.pack_weight_args)
_forward = Operator("sparse_conv", _structs.sparse_conv_args)
_backward = Operator("sparse_conv_backward", _structs.sparse_conv_backward_args)


class PackedWeight:
    """A copy of a weight, laid out for the ISA that was in use. Store the plain array, not this."""

    def __init__(self, weight: ArrayLike) -> None:
        check = Checks("pack_weight")
        weight = dense(check.values("weight", weight))
        self._shape, self._dtype = weight.shape, weight.dtype
        args = _pack.arguments(weight=address(weight), **_weight_members(check, weight))
        size = c_int64()
        _library.check(_library.lib.lw_pack_weight_size(context(), byref(args), byref(size)))
        self._buffer = empty((size.value,), UINT8)
        args.packed_weight, args.packed_weight_bytes = address(self._buffer), size.value
        _pack.run(args)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    def __repr__(self) -> str:
        return f"PackedWeight(shape={self.shape}, dtype={dtype_name(self.dtype)})"


def _weight_members(check: Checks, weight: Array | PackedWeight) -> dict[str, Any]:
    if not 1 <= len(weight.shape) - 2 <= MAX_DIMS or not all(weight.shape[1:-1]):
        raise check.error(
            f"weight has shape {list(weight.shape)}, but must be [out_channels, *kernel_size, in_channels]"
        )
    out_channels, *kernel_size, in_channels = weight.shape
    return {
        "in_channels": in_channels,
        "out_channels": out_channels,
        "kernel_size": Axes(*kernel_size),
        "dtype": FLOATS[weight.dtype],
    }


def pack_weight(weight: ArrayLike) -> PackedWeight:
    """Packs a weight [out_channels, *kernel_size, in_channels] once, for any number of `sparse_conv` calls."""
    return PackedWeight(weight)


def _layer(
    check: Checks, features: ArrayLike, weight: Array | PackedWeight, m: ConvMap, inverse: bool
) -> tuple[Array, Shape, dict[str, Any]]:
    """The features, the output's shape, and the members that both passes share."""
    members = {**map_members(check, m), **_weight_members(check, weight)}
    if weight.shape[1:-1] != m.kernel_size:
        raise check.error(f"weight has shape {list(weight.shape)}, but the map's kernel_size is {list(m.kernel_size)}")
    inputs, outputs = (m.num_outputs, m.num_inputs) if inverse else (m.num_inputs, m.num_outputs)
    features, stride = strided(
        check.shaped("features", check.like("features", features, "weight", weight), (inputs, weight.shape[-1]))
    )
    members.update(
        num_inputs=inputs,
        num_outputs=outputs,
        features=address(features),
        features_stride=stride,
        inverse=bool(inverse),
    )
    return features, (outputs, weight.shape[0]), members


def _per_channel(check: Checks, name: str, value: ArrayLike | None, channels: int) -> Array | None:
    if value is None:
        return None
    array = check.shaped(name, check.values(name, value), (channels,))
    if array.dtype == BFLOAT16:
        raise TypeError(f"{check.op}: {name} is bfloat16; convert it to float32")
    return dense(array.astype(np.float32, copy=False))


def sparse_conv(
    features: ArrayLike,
    weight: ArrayLike | PackedWeight,
    m: ConvMap,
    *,
    bias: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    relu: bool = False,
    inverse: bool = False,
    out: Array | None = None,
) -> Array:
    """`relu(convolution * scale + bias + residual)` of features [N, in_channels], where each of the four is optional.

    `weight` is [out_channels, *kernel_size, in_channels], or the result of `pack_weight`. An inverse layer takes the
    map's output rows and restores its input rows. `out` may be `residual`.
    """
    check = Checks("sparse_conv")
    if isinstance(weight, PackedWeight):
        source = {"packed_weight": address(weight._buffer), "packed_weight_bytes": weight._buffer.nbytes}
    else:
        weight = dense(check.values("weight", weight))
        source = {"weight": address(weight)}
    features, shape, members = _layer(check, features, weight, m, inverse)
    scale, bias = _per_channel(check, "scale", scale, shape[1]), _per_channel(check, "bias", bias, shape[1])
    if residual is not None:
        residual, stride = strided(
            check.shaped("residual", check.like("residual", residual, "features", features), shape)
        )
        members.update(residual=address(residual), residual_stride=stride)
    result = check.output(out, shape, features.dtype)
    _forward(
        out=address(result.array),
        out_stride=result.stride,
        scale=optional_address(scale),
        bias=optional_address(bias),
        relu=bool(relu),
        **source,
        **members,
    )
    return result.result()


def conv_gradients(
    grad_out: ArrayLike,
    features: ArrayLike,
    weight: ArrayLike,
    m: ConvMap,
    inverse: bool,
    wanted: tuple[bool, bool, bool],
) -> list[Array | None]:
    """`sparse_conv_backward`, for only the wanted gradients."""
    check = Checks("sparse_conv_backward")
    if isinstance(weight, PackedWeight):
        raise TypeError("sparse_conv_backward: weight is packed, but must be the plain array")
    weight = dense(check.values("weight", weight))
    features, shape, members = _layer(check, features, weight, m, inverse)
    grad_out, stride = strided(check.shaped("grad_out", check.like("grad_out", grad_out, "features", features), shape))
    layouts = ((features.shape, features.dtype), (weight.shape, weight.dtype), (shape[1:], FLOAT32))
    grads = [empty(*layout) if want else None for layout, want in zip(layouts, wanted, strict=True)]
    grad_features, grad_weight, grad_bias = map(optional_address, grads)
    _backward(
        grad_out=address(grad_out),
        grad_out_stride=stride,
        weight=address(weight),
        grad_features=grad_features,
        grad_weight=grad_weight,
        grad_bias=grad_bias,
        **members,
    )
    return grads


def sparse_conv_backward(
    grad_out: ArrayLike, features: ArrayLike, weight: ArrayLike, m: ConvMap, *, inverse: bool = False
) -> tuple[Array, Array, Array]:
    """The gradients of `features`, `weight` and the bias. The bias's is float32."""
    return cast(
        "tuple[Array, Array, Array]", tuple(conv_gradients(grad_out, features, weight, m, inverse, (True, True, True)))
    )
