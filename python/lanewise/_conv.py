"""Sparse convolution over a kernel map."""

import math
from ctypes import byref, c_float, c_int32, c_int64
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _library
from ._arrays import BFLOAT16, CONVOLVED, FLOAT32, INT8, UINT8, Array, DType, Shape, dtype_name, empty, native
from ._checks import Checks
from ._map import MAP, ConvMap, check_map
from ._opaque import Opaque
from ._operator import Operator
from ._runtime import context
from ._structs import IN, MAX_DIMS, OUT, Axes

_WEIGHT = (c_int64, "in_channels out_channels"), (Axes, "kernel_size")
_LAYER = (c_int64, "num_inputs num_outputs"), *_WEIGHT, *MAP
_pack = Operator(
    "pack_weight",
    *_WEIGHT,
    (IN, "weight"),
    (OUT, "packed_weight"),
    (c_int64, "packed_weight_bytes"),
    (c_int32, "dtype reserved"),
    (c_int64, "winograd"),
)
_forward = Operator(
    "sparse_conv",
    *_LAYER,
    (IN, "features weight packed_weight"),
    (c_int64, "packed_weight_bytes"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes"),
    (IN, "scale bias residual"),
    (c_int64, "features_stride residual_stride out_stride"),
    (c_int32, "dtype relu inverse reserved out_dtype"),
    (c_float, "residual_scale"),
)
_backward = Operator(
    "sparse_conv_backward",
    *_LAYER,
    (IN, "grad_out features weight"),
    (OUT, "grad_features grad_weight grad_bias workspace"),
    (c_int64, "workspace_bytes grad_out_stride features_stride grad_features_stride"),
    (c_int32, "dtype inverse"),
)


class PackedWeight(Opaque):
    """The result of `pack_weight`: a copy of a weight, laid out for the ISA that was in use.

    It may be shared between threads and sent to other processes, but it is not a storage format.
    """

    __slots__ = ("_dtype", "_shape")

    _MAKER = "pack_weight"
    _shape: Shape
    _dtype: DType

    @classmethod
    def _adopt(cls, buffer: Array, shape: Shape, dtype: DType) -> "PackedWeight":
        self = object.__new__(cls)
        self._buffer, self._shape, self._dtype = buffer, shape, dtype
        return self

    def _details(self) -> tuple[Shape, DType]:
        return self._shape, self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    def __repr__(self) -> str:
        return f"PackedWeight(shape={self.shape}, dtype={dtype_name(self.dtype)})"


def _weight_members(check: Checks, weight: Array | PackedWeight) -> dict[str, Any]:
    shape = weight.shape
    kernel_size = shape[1:-1]
    if not 1 <= len(kernel_size) <= MAX_DIMS or 0 in kernel_size:
        raise check.error(f"weight has shape {list(shape)}, but must be [out_channels, *kernel_size, in_channels]")
    check.count("weight", math.prod(kernel_size), "taps")
    return {
        "in_channels": check.count("weight", shape[-1], "channels"),
        "out_channels": check.count("weight", shape[0], "channels"),
        "kernel_size": Axes(*kernel_size),
        "dtype": weight.dtype,
    }


def pack_weight(weight: ArrayLike, *, winograd: bool = False) -> PackedWeight:
    """Packs a weight [out_channels, *kernel_size, in_channels] once, for any number of `sparse_conv` calls.

    `winograd` is for the `palette_conv` calls that have it too, and takes five times the memory.
    """
    check = Checks("pack_weight")
    weight = check.values("weight", weight, None, CONVOLVED)
    members = _weight_members(check, weight) | {"winograd": bool(winograd)}
    # One context for both calls: the size depends on the ISA, which another thread may change.
    current, size = context(), c_int64()
    _library.check(_library.lib.lw_pack_weight_size(current, _pack.reference(members), byref(size)))
    buffer = empty((size.value,), UINT8)
    members["weight"], members["packed_weight"] = weight, buffer
    _library.check(_library.lib.lw_pack_weight(current, _pack.reference(members)))
    return PackedWeight._adopt(buffer, weight.shape, native(weight.dtype))


def _layer(
    check: Checks, features: ArrayLike, weight: Array | PackedWeight, m: ConvMap, inverse: bool
) -> tuple[Array, Shape, dict[str, Any]]:
    """The checked features, the output's shape, and the members that both passes share."""
    members = check_map(check, m, inverse) | _weight_members(check, weight)
    if weight.shape[1:-1] != m.kernel_size:
        raise check.error(f"weight has shape {list(weight.shape)}, but the map's kernel_size is {list(m.kernel_size)}")
    features = check.like("features", features, (members["num_inputs"], weight.shape[-1]), "weight", weight)
    members.update(features=features, inverse=bool(inverse))
    return features, (members["num_outputs"], weight.shape[0]), members


def _per_channel(check: Checks, name: str, value: ArrayLike | None, channels: int) -> Array | None:
    if value is None:
        return None
    array = check.values(name, value, (channels,))
    if native(array.dtype) == BFLOAT16:
        raise TypeError(f"{check.op}: {name} is bfloat16; convert it to float32")
    return array.astype(FLOAT32, copy=False)


def _out_dtype(check: Checks, features: Array, wanted: DTypeLike | None) -> DType:
    choices = [FLOAT32, INT8] if features.dtype == INT8 else [native(features.dtype)]
    if wanted is not None and wanted not in choices:
        raise TypeError(f"{check.op}: out_dtype is {wanted!r}, but must be {' or '.join(map(dtype_name, choices))}")
    return choices[0] if wanted is None else np.dtype(wanted)


def epilogue_members(
    check: Checks,
    features: Array,
    shape: Shape,
    terms: tuple[ArrayLike | None, ...],
    residual_scale: float,
    out_dtype: DTypeLike | None,
) -> tuple[DType, dict[str, Any]]:
    """The output's type, and the members that hold the scale, the bias and the residual."""
    scale, bias, residual = terms
    dtype, factor = _out_dtype(check, features, out_dtype), check.real("residual_scale", residual_scale)
    members: dict[str, Any] = {}
    if features.dtype == INT8:
        # To C, a factor of 0 would mean 1.
        members.update(out_dtype=dtype, residual_scale=factor)
        residual = residual if c_float(factor).value else None
    elif factor != 1:
        raise check.error(f"residual_scale is {factor}, but only int8 layers have one")
    if residual is not None:
        other = "out_dtype" if features.dtype == INT8 else "features"
        members["residual"] = check.like("residual", residual, shape, other, np.empty(0, dtype))
    members["scale"] = _per_channel(check, "scale", scale, shape[1])
    members["bias"] = _per_channel(check, "bias", bias, shape[1])
    return dtype, members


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
    residual_scale: float = 1.0,
    out_dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """`relu(convolution * scale + bias + residual)` of features [N, in_channels], where each of the four is optional.

    `weight` is [out_channels, *kernel_size, in_channels], or the result of `pack_weight`. An inverse layer takes the
    map's output rows and restores its input rows. `out` may be `residual`.

    With int8 features and weights, sums are exact, and `residual` is multiplied by `residual_scale`. It and the result
    are float32, unless `out_dtype` is int8.
    """
    check = Checks("sparse_conv")
    if not isinstance(weight, PackedWeight):
        weight = check.values("weight", weight, None, CONVOLVED)
    features, shape, members = _layer(check, features, weight, m, inverse)
    dtype, epilogue = epilogue_members(check, features, shape, (scale, bias, residual), residual_scale, out_dtype)
    out = check.out(out, shape, dtype)
    members.update({"packed_weight": weight._buffer} if isinstance(weight, PackedWeight) else {"weight": weight})
    _forward(relu=bool(relu), out=out, **members, **epilogue)
    return out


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
    weight = check.values("weight", weight)
    features, shape, members = _layer(check, features, weight, m, inverse)
    grad_out = check.like("grad_out", grad_out, shape, "features", features)

    layouts = ((features.shape, features.dtype), (weight.shape, weight.dtype), (shape[1:], FLOAT32))
    grads = [empty(*layout) if want else None for layout, want in zip(layouts, wanted, strict=True)]
    members["grad_features"], members["grad_weight"], members["grad_bias"] = grads
    _backward(grad_out=grad_out, weight=weight, **members)
    return grads


def sparse_conv_backward(
    grad_out: ArrayLike, features: ArrayLike, weight: ArrayLike, m: ConvMap, *, inverse: bool = False
) -> tuple[Array, Array, Array]:
    """The gradients of `features`, `weight` and the bias. The bias's is float32."""
    return cast(
        "tuple[Array, Array, Array]", tuple(conv_gradients(grad_out, features, weight, m, inverse, (True, True, True)))
    )
