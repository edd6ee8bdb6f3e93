"""Kernel maps: which input row each output row of a sparse layer reads at each tap."""

from collections.abc import Sequence
from ctypes import byref, c_int32, c_int64, c_void_p, sizeof
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _library
from ._arrays import INDEX_TYPES, INT32, INT64, UINT8, Array, Shape, address, empty
from ._checks import Checks
from ._library import lib
from ._opaque import Opaque
from ._operator import Operator
from ._structs import IN, INDEX, OUT, Axes, struct
from ._workspace import local

# The members of a struct that reads a map.
MAP = (IN, "map"), (c_int64, "map_bytes")

_build = Operator(
    "conv_map",
    (c_int64, "num_inputs ndim batch_size"),
    (Axes, "spatial_shape kernel_size stride padding dilation output_padding"),
    (INDEX, "indices"),
    (OUT, "map"),
    (c_int64, "map_bytes"),
    (OUT, "workspace"),
    (c_int64, "workspace_bytes indices_stride"),
    (c_int32, "kind index_type"),
    (c_int64, "max_outputs"),
)
_export = Operator(
    "conv_map_export",
    *MAP,
    (OUT, "outidx_offset valid_indices workspace"),
    (c_int64, "workspace_bytes"),
    (c_int32, "index_type reserved"),
    (c_int64, "max_pairs"),
)
_Info = struct(
    "conv_map_info",
    (c_int64, "map_bytes num_inputs num_outputs num_pairs num_duplicates taps ndim batch_size"),
    (Axes, "kernel_size out_shape"),
    (c_void_p, "out_indices"),
    (c_int32, "kind reserved"),
)

_SUBMANIFOLD, _REGULAR, _TRANSPOSED = range(3)

PerAxis = int | Sequence[int] | Array


class ConvMap(Opaque):
    """The result of `conv_map`. It serves every layer with that geometry, its inverse, pooling and the gradients.

    It may be shared between threads and sent to other processes, but it is not a storage format.
    """

    __slots__ = ("_info",)

    _MAKER = "conv_map"
    _info: Any

    @classmethod
    def _adopt(cls, buffer: Array) -> "ConvMap":
        """`buffer` is a vector of bytes that the library wrote: its header is checked, and its body is trusted."""
        self = object.__new__(cls)
        self._buffer = buffer if buffer.flags.c_contiguous and address(buffer) % 8 == 0 else buffer.copy()
        self._info = _Info(sizeof(_Info))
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
        offset = self._info.out_indices - address(self._buffer)
        return np.ndarray((self.num_outputs, 1 + self._info.ndim), INT32, self._buffer, offset).copy()

    def pairs(self) -> tuple[Array, Array]:
        """`outidx_offset` and `valid_indices`, for `subm_conv_grad_im2col`."""
        info = self._info
        dtype = INT64 if info.num_outputs * info.taps >> 31 else INT32
        inputs, places = empty((info.num_pairs,), dtype), empty((info.num_pairs,), dtype)
        _export(map=self._buffer, outidx_offset=inputs, valid_indices=places, index_type=INDEX_TYPES[dtype])
        return inputs, places


def check_map(check: Checks, m: ConvMap, inverse: bool = False) -> dict[str, Any]:
    """The members of a layer over this map."""
    if not isinstance(m, ConvMap):
        raise TypeError(f"{check.op}: m is a {type(m).__name__}, but must come from lanewise.conv_map()")
    rows = m._info.num_inputs, m._info.num_outputs
    inputs, outputs = rows[::-1] if inverse else rows
    return {"map": m._buffer, "num_inputs": inputs, "num_outputs": outputs}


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
    grid = check.sizes("spatial_shape", spatial_shape, 1)
    members: dict[str, Any] = {"ndim": len(grid), "spatial_shape": Axes(*grid)}
    for name, value, minimum in (
        ("kernel_size", kernel_size, 1),
        ("stride", stride, 1),
        ("padding", padding, 0),
        ("dilation", dilation, 1),
        ("output_padding", output_padding, 0),
    ):
        members[name] = Axes(*check.integers(name, value, len(grid), minimum))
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
    _library.check(lib.lw_conv_out_shape(_build.reference(members), shape), check.op)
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
    _library.check(lib.lw_conv_map_size(_build.reference(members), byref(size)))

    # Building needs room for the worst case. Only the part that holds the map is kept.
    try:
        local.map_room.reserve(size.value)
        room = local.map_room.buffer
        _build(indices=indices, map=room, **members)
        buffer = empty((ConvMap._adopt(room)._info.map_bytes,), UINT8)
        buffer[:] = room[: len(buffer)]
    finally:
        local.trim()
    return ConvMap._adopt(buffer)
