"""Element types, and new arrays."""

import math
import threading
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

FLOAT32, FLOAT16 = np.dtype(np.float32), np.dtype(np.float16)
INT8, INT16, INT32, INT64, UINT8 = map(np.dtype, ("int8", "int16", "int32", "int64", "uint8"))
# NumPy has no bfloat16. PyTorch's tensors, and files of them, pass through as this.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

# Each with its lw_dtype or lw_index_type.
FLOATS: dict[DType, int] = {FLOAT32: 0, FLOAT16: 1, BFLOAT16: 2}
NUMBERS: dict[DType, int] = {**FLOATS, INT32: 3, INT16: 4}
CONVOLVED: dict[DType, int] = {**FLOATS, INT8: 5}
INDEX_TYPES: dict[DType, int] = {INT32: 0, INT64: 1}

_CACHE_LINE = 64
_ALIGN_FROM_BYTES = 1 << 14


class _Host(threading.local):
    """A front end may supply the memory of large results, so that it need not copy them."""

    allocate: Callable[[Shape, DType], Array] | None = None


host = _Host()


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def dtype_name(dtype: DType) -> str:
    return "bfloat16" if native(dtype) == BFLOAT16 else str(native(dtype))


def address(array: Array) -> int:
    try:
        # Several times faster than the general way, but only for a contiguous array that may be written.
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type, unused-ignore]
    except (TypeError, ValueError, BufferError):
        return array.ctypes.data


def empty(shape: Shape, dtype: DType) -> Array:
    """An array in native byte order. A large one starts on a cache line, so that its rows straddle few of them."""
    size = math.prod(shape) * dtype.itemsize
    if not dtype.isnative:
        dtype = native(dtype)
    try:
        if size < _ALIGN_FROM_BYTES:
            return np.empty(shape, dtype)
        if host.allocate:
            return host.allocate(shape, dtype)
        room = np.empty(size + _CACHE_LINE, UINT8)
    except (ValueError, MemoryError):  # NumPy raises the first where the size overflows.
        raise MemoryError(f"there is no room for a result of shape {list(shape)}") from None
    return np.ndarray(shape, dtype, room, -address(room) % _CACHE_LINE)
