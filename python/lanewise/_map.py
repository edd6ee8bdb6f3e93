"""Kernel maps: which input row each output row of a sparse layer reads at each tap."""

from collections.abc import Sequence
from ctypes import byref, c_int64, c_void_p, sizeof
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _library, _structs
from ._arrays import INDEX_TYPES, INT32, INT64, UINT8, Array, Checks, Shape, address, empty, strided
from ._library import lib
from ._runtime import Operator, local
from ._structs import MAX_DIMS, Axes

_build = Operator("conv_map", _structs.conv_map_args)
_export = Operator("conv_map_export", _structs.conv_map_export_args)

_SUBMANIFOLD, _REGULAR, _TRANSPOSED = range(3)

PerAxis = int | Sequence[int] | Array


class ConvMap:
    """The result of `conv_map`. It serves every layer with that geometry, its inverse, pooling and the gradients.

    It may be shared between threads and sent to other processes, but it is not a storage format.
    """

    def __init__(self, *_args: object) -> None:
        raise TypeError("a ConvMap comes from lanewise.conv_map()")

    @classmethod
    def _adopt(cls, buffer: Array) -> "ConvMap":
        """`buffer` is a vector of bytes that the library wrote: its header is checked, and its body is trusted."""
        self = cls.__new__(cls)
        self._buffer = buffer if buffer.flags.c_contiguous and address(buffer) % 8 == 0 else buffer.copy()
        self._members = {"map": address(self._buffer), "map_bytes": self._buffer.nbytes}
        self._info = _structs.conv_map_info(sizeof(_structs.conv_map_info))
        _library.check(
            lib.lw_conv_map_get_info(c_void_p(address(self._buffer)), c_int64(self._buffer.nbytes), byref(self._info))
        )
        return self

    _buffer: Array
    _members: dict[str, int]
    _info: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return ConvMap._adopt, (self._buffer,)

    def __repr__(self) -> str:
        return f"ConvMap({self.num_inputs} inputs, {self.num_outputs} outputs, {self.num_pairs} pairs)"

    @property
    def num_inputs(self) -> int:
        return int(self._info.num_inputs)

    @property
    def num_outputs(self) -> int:
        return int(self._info.num_outputs)

    @property
    def num_pairs(self) -> int:
        """A layer costs `2 * num_pairs * in_channels * out_channels` flops."""
        return int(self._info.num_pairs)

    @property
    def num_duplicates(self) -> int:
        """Input rows that repeat an earlier row's coordinates."""
        return int(self._info.num_duplicates)

    @property
    def kernel_size(self) -> Shape:
        return tuple(self._info.kernel_size[: self._info.ndim])

    @property
    def out_shape(self) -> Shape:
        return tuple(self._info.out_shape[: self._info.ndim])

    @property
    def out_indices(self) -> Array:
        """The outputs' coordinates, as a new int32 array [num_outputs, 1 + ndim]."""
        offset = self._info.out_indices - self._members["map"]
        return np.ndarray((self.num_outputs, 1 + self._info.ndim), INT32, self._buffer, offset).copy()

    def pairs(self) -> tuple[Array, Array]:
        """`outidx_offset` and `valid_indices`, for `subm_conv_grad_im2col`."""
        dtype = INT64 if self.num_outputs * self._info.taps >> 31 else INT32
        inputs, places = empty((self.num_pairs,), dtype), empty((self.num_pairs,), dtype)
        _export(
            outidx_offset=address(inputs), valid_indices=address(places), index_type=INDEX_TYPES[dtype], **self._members
        )
        return inputs, places


def map_members(check: Checks, m: ConvMap) -> dict[str, int]:
    if not isinstance(m, ConvMap):
        raise TypeError(f"{check.op}: m is a {type(m).__name__}, but must come from lanewise.conv_map()")
    return m._members


def grid_members(check: Checks, spatial_shape: Sequence[int] | Array, minimum: int) -> dict[str, Any]:
    if np.ndim(spatial_shape) != 1 or not 1 <= len(spatial_shape) <= MAX_DIMS:
        raise check.error(f"spatial_shape is {spatial_shape!r}, but must list from 1 to {MAX_DIMS} sizes")
    ndim = len(spatial_shape)
    return {"ndim": ndim, "spatial_shape": Axes(*check.integers("spatial_shape", spatial_shape, ndim, minimum))}


def site_members(check: Checks, indices: ArrayLike, rows: int | str, ndim: int) -> tuple[Array, dict[str, int]]:
    indices, stride = strided(check.shaped("indices", check.indices("indices", indices), (rows, 1 + ndim)))
    return indices, {"indices": address(indices), "indices_stride": stride, "index_type": INDEX_TYPES[indices.dtype]}


def _geometry(
    check: Checks,
    spatial_shape: Sequence[int] | Array,
    kernel_size: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    subm: bool,
    transposed: bool,
    output_padding: PerAxis,
) -> dict[str, Any]:
    if subm and transposed:
        raise check.error("subm and transposed are both set, but only one may be")
    members = grid_members(check, spatial_shape, 1)
    for name, value, minimum in (
        ("kernel_size", kernel_size, 1),
        ("stride", stride, 1),
        ("padding", padding, 0),
        ("dilation", dilation, 1),
        ("output_padding", output_padding, 0),
    ):
        members[name] = Axes(*check.integers(name, value, members["ndim"], minimum))
    return {**members, "kind": _SUBMANIFOLD if subm else _TRANSPOSED if transposed else _REGULAR}


def conv_out_shape(
    spatial_shape: Sequence[int] | Array,
    kernel_size: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    subm: bool = False,
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Shape:
    """The `out_shape` that `conv_map` would give."""
    members = _geometry(
        Checks("conv_map"), spatial_shape, kernel_size, stride, padding, dilation, subm, transposed, output_padding
    )
    shape = Axes()
    _library.check(lib.lw_conv_out_shape(byref(_build.arguments(**members)), shape))
    return tuple(shape[: members["ndim"]])


def conv_map(
    indices: ArrayLike,
    spatial_shape: Sequence[int] | Array,
    kernel_size: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    subm: bool = False,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    batch_size: int | None = None,
) -> ConvMap:
    """Builds the kernel map of a layer over indices [N, 1 + ndim], which are (batch, z, y, x) in any row order.

    A submanifold layer's outputs are its input rows; it ignores stride and padding. Other layers' outputs ascend.
    """
    check = Checks("conv_map")
    members = _geometry(check, spatial_shape, kernel_size, stride, padding, dilation, subm, transposed, output_padding)
    indices, sites = site_members(check, indices, "voxels", members["ndim"])
    batch = 0 if batch_size is None else check.integer("batch_size", batch_size, 1 if len(indices) else 0)
    args = _build.arguments(num_inputs=len(indices), batch_size=batch, **members, **sites)

    # Building needs room for the worst case. Only the part that holds the map is kept.
    size, room = c_int64(), local.map_room
    _library.check(lib.lw_conv_map_size(byref(args), byref(size)))
    try:
        room.reserve(size.value)
        args.map, args.map_bytes = room.address, room.bytes
        _build.run(args)
        buffer = empty((ConvMap._adopt(room.buffer)._info.map_bytes,), UINT8)
        buffer[:] = room.buffer[: len(buffer)]
    finally:
        room.trim()
    return ConvMap._adopt(buffer)
