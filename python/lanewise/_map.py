"""Kernel maps: which input row each output row of a sparse layer reads at each tap."""

from collections.abc import Sequence
from ctypes import byref, c_int64, c_void_p, sizeof
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _library, _structs
from ._arrays import INDEX_TYPES, INT32, INT64, UINT8, Array, Checks, Shape
from ._layout import address, as_index, empty, strided
from ._library import lib
from ._opaque import Opaque
from ._runtime import Operator, local
from ._structs import Axes

_build = Operator("conv_map", _structs.conv_map_args)
_export = Operator("conv_map_export", _structs.conv_map_export_args)

_SUBMANIFOLD, _REGULAR, _TRANSPOSED = range(3)

PerAxis = int | Sequence[int] | Array


class ConvMap(Opaque):
    """The result of `conv_map`. It serves every layer with that geometry, its inverse, pooling and the gradients.

    It may be shared between threads and sent to other processes, but it is not a storage format.
    """

    __slots__ = ("_info", "_members")

    _MAKER = "conv_map"
    _members: dict[str, int]
    _info: Any

    @classmethod
    def _adopt(cls, buffer: Array) -> "ConvMap":
        """`buffer` is a vector of bytes that the library wrote: its header is checked, and its body is trusted."""
        self = object.__new__(cls)
        self._buffer = buffer if buffer.flags.c_contiguous and address(buffer) % 8 == 0 else buffer.copy()
        self._members = {"map": address(self._buffer), "map_bytes": self._buffer.nbytes}
        self._info = _structs.conv_map_info(sizeof(_structs.conv_map_info))
        _library.check(
            lib.lw_conv_map_get_info(c_void_p(address(self._buffer)), c_int64(self._buffer.nbytes), byref(self._info))
        )
        return self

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


def check_map(check: Checks, m: ConvMap) -> None:
    if not isinstance(m, ConvMap):
        raise TypeError(f"{check.op}: m is a {type(m).__name__}, but must come from lanewise.conv_map()")


def grid_members(sizes: Sequence[int]) -> dict[str, Any]:
    return {"ndim": len(sizes), "spatial_shape": Axes(*sizes)}


def site_members(indices: Array) -> tuple[Array, dict[str, int]]:
    """The members, and the array that they point into."""
    indices, stride = strided(as_index(indices))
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
    members = grid_members(check.sizes("spatial_shape", spatial_shape, 1))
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
    check = Checks("conv_out_shape")
    members = _geometry(check, spatial_shape, kernel_size, stride, padding, dilation, subm, transposed, output_padding)
    shape = Axes()
    _library.check(lib.lw_conv_out_shape(byref(_build.arguments(**members)), shape), check.op)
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
    indices = check.indices("indices", indices, ("voxels", 1 + members["ndim"]))
    batch = 0 if batch_size is None else check.integer("batch_size", batch_size, 1 if len(indices) else 0)
    members.update(num_inputs=len(indices), batch_size=batch)
    size = c_int64()
    _library.check(lib.lw_conv_map_size(byref(_build.arguments(**members)), byref(size)))

    # Building needs room for the worst case. Only the part that holds the map is kept.
    indices, sites = site_members(indices)
    room = local.map_room
    try:
        room.reserve(size.value)
        _build(map=room.address, map_bytes=room.bytes, **members, **sites)
        buffer = empty((ConvMap._adopt(room.buffer)._info.map_bytes,), UINT8)
        buffer[:] = room.buffer[: len(buffer)]
    finally:
        room.trim()
    return ConvMap._adopt(buffer)
