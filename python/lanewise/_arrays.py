"""The checks that stand between Python values and the C library, which trusts the sizes that it is told."""

import math
import operator
from collections.abc import Sequence
from ctypes import addressof, c_char
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

FLOAT32, FLOAT16, INT32, INT64, UINT8 = (np.dtype(name) for name in ("float32", "float16", "int32", "int64", "uint8"))
# NumPy has no bfloat16. PyTorch's tensors, and files of them, pass through as this.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

# Each with its lw_dtype or lw_index_type.
FLOATS: dict[DType, int] = {FLOAT32: 0, FLOAT16: 1, BFLOAT16: 2}
NUMBERS: dict[DType, int] = {**FLOATS, INT32: 3, np.dtype(np.int16): 4}
INDEX_TYPES: dict[DType, int] = {INT32: 0, INT64: 1}

_CACHE_LINE = 64
_ALIGN_FROM_BYTES = 1 << 14


class Typed(Protocol):
    @property
    def dtype(self) -> DType: ...


def dtype_name(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)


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
    if size < _ALIGN_FROM_BYTES:
        return np.empty(shape, dtype)
    room = np.empty(size + _CACHE_LINE, UINT8)
    return np.ndarray(shape, dtype, room, -address(room) % _CACHE_LINE)


def dense(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def row_stride(array: Array) -> int | None:
    """The stride that describes a vector or a matrix to C, if one does. There, 0 means contiguous."""
    flags = array.flags
    if not flags.aligned:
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


def common_index_type(*arrays: Array) -> list[Array]:
    """Index arrays of one call share one type."""
    dtype = INT64 if any(array.dtype == INT64 for array in arrays) else INT32
    return [dense(array.astype(dtype, copy=False)) for array in arrays]


class Output:
    """Where a result is computed: in the caller's `out` if C can write there, or else in a new array."""

    __slots__ = ("_out", "array", "stride")

    def __init__(self, shape: Shape, dtype: DType, out: Array | None, has_stride: bool) -> None:
        stride = row_stride(out) if out is not None and out.dtype == dtype else None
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


class Checks:
    """The checks of one operator, whose name opens each message."""

    def __init__(self, op: str) -> None:
        self.op = op

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.op}: {message}")

    def _array(self, name: str, value: ArrayLike) -> Array:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise self.error(f"{name} is not an array: {error}") from None
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def shaped(self, name: str, array: Array, shape: Sequence[int | str]) -> Array:
        """A string in `shape` names an axis of any size."""
        if array.ndim == len(shape):
            for size, wanted in zip(array.shape, shape, strict=True):
                if size != wanted and type(wanted) is not str:
                    break
            else:
                return array
        raise self.error(f"{name} has shape {list(array.shape)}, but must be [{', '.join(map(str, shape))}]")

    def values(self, name: str, value: ArrayLike, types: dict[DType, int] = FLOATS) -> Array:
        if type(value) is np.ndarray and value.dtype in types:
            return value
        array = self._array(name, value)
        if array.dtype not in types:
            cast = INT32 if array.dtype.kind in "iu" and INT32 in types else next(iter(types))
            raise TypeError(f"{self.op}: {name} is {array.dtype}; convert it with {name}.astype(np.{cast})")
        return array

    def like(self, name: str, value: ArrayLike, other_name: str, other: Typed) -> Array:
        """Values that must have another argument's type."""
        array = self.values(name, value, NUMBERS if other.dtype not in FLOATS else FLOATS)
        if array.dtype != other.dtype:
            raise TypeError(
                f"{self.op}: {name} is {dtype_name(array.dtype)}, but {other_name} is {dtype_name(other.dtype)}"
            )
        return array

    def indices(self, name: str, value: ArrayLike) -> Array:
        """Integers of any type, as int32 or int64."""
        if type(value) is np.ndarray and value.dtype in INDEX_TYPES:
            return value
        array = self._array(name, value)
        if array.dtype.kind not in "iu" and array.size:
            raise TypeError(f"{self.op}: {name} is {array.dtype}, but must hold integers")
        if array.dtype == np.uint64 and array.size and int(array.max()) >> 63:
            raise self.error(f"{name} holds {array.max()}, which does not fit in int64")
        return array.astype(INT32 if np.can_cast(array.dtype, INT32) else INT64, copy=False)

    def integer(self, name: str, value: Any, minimum: int = 0) -> int:
        try:
            number = operator.index(value)
        except TypeError:
            raise TypeError(f"{self.op}: {name} is {value!r}, but must be an integer") from None
        if number < minimum:
            raise self.error(f"{name} is {number}, but must be at least {minimum}")
        if number >> 63:
            raise self.error(f"{name} is {number}, which does not fit in int64")
        return number

    def integers(self, name: str, value: Any, count: int, minimum: int) -> Shape:
        """One integer for each axis, or one for all."""
        items = list(value) if np.ndim(value) else [value] * count
        if len(items) != count:
            raise self.error(f"{name} has {len(items)} entries, but there are {count} axes")
        return tuple(self.integer(f"{name}[{axis}]", item, minimum) for axis, item in enumerate(items))

    def real(self, name: str, value: Any) -> float:
        if type(value) is not float and not isinstance(value, Real):
            raise TypeError(f"{self.op}: {name} is {value!r}, but must be a real number")
        try:
            return float(value)
        except OverflowError:
            raise self.error(f"{name} is too large for a float") from None

    def reals(self, name: str, value: ArrayLike, count: int) -> tuple[float, ...]:
        array = self._array(name, value)
        if array.dtype.kind not in "iuf":
            raise TypeError(f"{self.op}: {name} is {value!r}, but must hold numbers")
        return tuple(map(float, self.shaped(name, array, [count])))

    def output(self, out: Array | None, shape: Shape, dtype: DType, *, has_stride: bool = True) -> Output:
        if out is not None:
            if not isinstance(out, np.ndarray):
                raise TypeError(f"{self.op}: out is a {type(out).__name__}, but must be a NumPy array")
            if out.dtype != dtype and out.dtype != dtype.newbyteorder():
                raise TypeError(f"{self.op}: out is {dtype_name(out.dtype)}, but the result is {dtype_name(dtype)}")
            if out.shape != shape:
                self.shaped("out", out, shape)
            if not out.flags.writeable:
                raise self.error("out is read-only")
        return Output(shape, dtype, out, has_stride)
