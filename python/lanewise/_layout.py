"""Arrays as the C library takes them: addresses and strides, and a copy where it needs one."""

import math
from ctypes import addressof, c_char

import numpy as np

from ._arrays import INDEX_TYPES, INT32, INT64, UINT8, Array, DType, Shape, native

_CACHE_LINE = 64
_ALIGN_FROM_BYTES = 1 << 14


def address(array: Array) -> int:
    try:
        # Several times faster than the general way, but only for a contiguous array that may be written.
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type, unused-ignore]
    except (TypeError, ValueError, BufferError):
        return array.ctypes.data


def optional_address(array: Array | None) -> int | None:
    return None if array is None else address(array)


def empty(shape: Shape, dtype: DType) -> Array:
    """Like np.empty, but a large array starts on a cache line, so that its rows straddle as few as they can."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if size < _ALIGN_FROM_BYTES:
            return np.empty(shape, dtype)
        room = np.empty(size + _CACHE_LINE, UINT8)
    except (ValueError, MemoryError):  # NumPy raises the first where the size overflows.
        raise MemoryError(f"there is no room for a result of shape {list(shape)}") from None
    return np.ndarray(shape, dtype, room, -address(room) % _CACHE_LINE)


def dense(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, native(array.dtype), order="C")


def row_stride(array: Array) -> int | None:
    """The stride that describes a vector or a matrix to C, if one does. There, 0 means contiguous."""
    flags = array.flags
    if not (flags.aligned and array.dtype.isnative):
        return None
    if flags.c_contiguous:
        return 0
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] > 1 and array.strides[1] != array.itemsize):
        return None
    stride, rest = divmod(array.strides[0], array.itemsize)
    return stride if stride and not rest else None


def strided(array: Array) -> tuple[Array, int]:
    """The array and its row stride, or a copy if it has none."""
    stride = row_stride(array)
    return (dense(array), 0) if stride is None else (array, stride)


def as_index(array: Array) -> Array:
    """Integers as int32 or int64."""
    if array.dtype in INDEX_TYPES:
        return array
    return array.astype(INT32 if np.can_cast(array.dtype, INT32) else INT64, order="C")


def common_index_type(*arrays: Array) -> list[Array]:
    """Index arrays of one call share one type."""
    indices = list(map(as_index, arrays))
    dtype = INT64 if any(array.dtype == INT64 for array in indices) else INT32
    return [dense(array.astype(dtype, copy=False)) for array in indices]


class Output:
    """Where a result is computed: in the caller's `out` if C can write there, or else in a new array."""

    __slots__ = ("_out", "array", "stride")

    def __init__(self, out: Array | None, shape: Shape, dtype: DType, *, has_stride: bool = True) -> None:
        stride = None if out is None else row_stride(out)
        if out is None or stride is None or (stride and (not has_stride or abs(stride) < math.prod(shape[1:]))):
            self.array, self.stride = empty(shape, dtype), 0
        else:
            self.array, self.stride = out, stride
        self._out = out

    def result(self) -> Array:
        if self._out is None or self._out is self.array:
            return self.array
        self._out[...] = self.array
        return self._out
