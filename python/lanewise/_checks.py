"""The checks that stand between Python values and C, which trusts the sizes that it is told.

No check copies an array. An operator makes all its checks first, so a call past a limit is refused before any memory
is taken for it.
"""

import operator
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import (
    BFLOAT16,
    CONVOLVED,
    FLOAT32,
    FLOATS,
    INDEX_TYPES,
    INT32,
    Array,
    DType,
    Shape,
    dtype_name,
    empty,
    native,
)
from ._structs import MAX_CHANNELS, MAX_DIMS, MAX_ROWS, MAX_TAPS

# For each axis its size, or else the name of what it counts.
Pattern = Sequence[int | str]

_LIMITS = {
    **dict.fromkeys(("points", "queries", "clouds", "boxes", "edges", "nodes", "voxels", "pairs"), MAX_ROWS),
    **dict.fromkeys(("rows", "batch", "pixels", "anchors", "cameras", "levels"), MAX_ROWS),
    **dict.fromkeys(("channels", "heads", "groups"), MAX_CHANNELS),
    "taps": MAX_TAPS,
}
_LOWEST_LIMIT = min(_LIMITS.values())


class Typed(Protocol):
    @property
    def dtype(self) -> DType: ...


def _length(value: Any) -> int | None:
    """None for a scalar, which may be an array with no axes."""
    try:
        return None if type(value) is int else len(value)  # Raising is slow.
    except TypeError:
        return None


def _is_masked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_masked, value))
    return hasattr(value, "mask") and np.ma.is_masked(value)


class Checks:
    """The checks of one operator, whose name opens each message."""

    def __init__(self, op: str) -> None:
        self.op = op

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.op}: {message}")

    def count(self, name: str, size: int, unit: str) -> int:
        if size > _LIMITS.get(unit, size):
            raise self.error(f"{name} has {size} {unit}, but the limit is {_LIMITS[unit]}")
        return size

    def unmasked(self, name: str, value: Any) -> None:
        if _is_masked(value):
            raise self.error(f"{name} has masked elements, which would count as values; leave them out, or fill them")

    def _array(self, name: str, value: ArrayLike) -> Array:
        self.unmasked(name, value)
        try:
            return np.asarray(value)
        except ValueError as error:
            raise self.error(f"{name} is not an array: {error}") from None

    def shaped(self, name: str, array: Array, shape: Pattern) -> Array:
        sizes = array.shape
        if sizes == shape:
            return array
        if len(sizes) == len(shape):
            for axis, wanted in enumerate(shape):
                if type(wanted) is not str:
                    if sizes[axis] != wanted:
                        break
                elif sizes[axis] > _LOWEST_LIMIT:
                    self.count(name, sizes[axis], wanted)
            else:
                return array
        raise self.error(f"{name} has shape {list(sizes)}, but must be [{', '.join(map(str, shape))}]")

    def values(
        self, name: str, value: ArrayLike, shape: Pattern | None = None, types: Collection[DType] = FLOATS
    ) -> Array:
        """An array of one of `types`, in either byte order. An error advises a cast to the first."""
        array = value if type(value) is np.ndarray else self._array(name, value)
        if array.dtype not in types and native(array.dtype) not in types:
            cast = INT32 if array.dtype.kind in "iu" and INT32 in types else next(iter(types))
            raise TypeError(f"{self.op}: {name} is {array.dtype}; convert it with {name}.astype(np.{cast})")
        return array if shape is None else self.shaped(name, array, shape)

    def like(self, name: str, value: ArrayLike, shape: Pattern, other_name: str, other: Typed) -> Array:
        """Values that must have another argument's type."""
        if type(value) is np.ndarray and value.dtype == other.dtype:
            return self.shaped(name, value, shape)
        dtype = native(other.dtype)
        # No cast in NumPy leads to bfloat16.
        array = self.values(name, value, None, CONVOLVED if dtype == BFLOAT16 else (dtype, *CONVOLVED))
        if native(array.dtype) != dtype:
            raise TypeError(f"{self.op}: {name} is {dtype_name(array.dtype)}, but {other_name} is {dtype_name(dtype)}")
        return self.shaped(name, array, shape)

    def beside(self, name: str, value: ArrayLike, shape: Pattern, other_name: str, other: Typed) -> Array:
        """Values in float32, or in another argument's type."""
        array = self.values(name, value, shape)
        return array if native(array.dtype) == FLOAT32 else self.like(name, array, shape, other_name, other)

    def indices(self, name: str, value: ArrayLike, shape: Pattern) -> Array:
        """Integers of any type, for an `INDEX` member."""
        if type(value) is np.ndarray and value.dtype in INDEX_TYPES:
            return self.shaped(name, value, shape)
        array = self._array(name, value)
        # NumPy makes floats of an empty list.
        if array.dtype.kind not in ("iu" if array.size else "iuf"):
            raise TypeError(f"{self.op}: {name} is {array.dtype}, but must hold integers")
        self.shaped(name, array, shape)
        if native(array.dtype) == np.uint64 and int(array.max(initial=0)) >> 63:
            raise self.error(f"{name} holds {array.max()}, which does not fit in int64")
        return array

    def ptr(self, value: ArrayLike, unit: str, count: int | None = None) -> Array:
        """The offsets of `count` runs, or of any number."""
        ptr = self.indices("ptr", value, (f"{unit} + 1" if count is None else count + 1,))
        if not len(ptr):
            raise self.error("ptr is empty, but must start with 0")
        self.count("ptr", len(ptr) - 1, unit)
        return ptr

    def targets(self, name: str, count: Any, index_name: str, index: Array) -> int:
        """The number of rows that an index leads to, which by default is one more than its greatest."""
        if count is None:
            return self.count(index_name, max(int(index.max()) + 1, 0) if len(index) else 0, "nodes")
        return self.count(name, self.integer(name, count), "nodes")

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
        length = _length(value)
        if length is None:
            return (self.integer(name, value, minimum),) * count
        if length != count:
            raise self.error(f"{name} has {length} entries, but there are {count} axes")
        # A set has no order, and text would be read character by character.
        if isinstance(value, set | frozenset | dict | str | bytes):
            raise TypeError(f"{self.op}: {name} is {value!r}, but must list integers")
        return tuple([self.integer(f"{name}[{axis}]", item, minimum) for axis, item in enumerate(value)])

    def sizes(self, name: str, value: Any, minimum: int, usual_axes: int = 0) -> Shape:
        """One integer for each axis, which tells their number. A lone integer stands for `usual_axes` of them."""
        length = _length(value)
        count = usual_axes if length is None else length
        if not 1 <= count <= MAX_DIMS:
            raise self.error(f"{name} is {value!r}, but must list from 1 to {MAX_DIMS} sizes")
        return self.integers(name, value, count, minimum)

    def choice(self, name: str, value: Any, options: Sequence[str]) -> int:
        """Its place among the options."""
        if not isinstance(value, str) or value not in options:
            raise self.error(
                f"{name} is {value!r}, but must be {', '.join(map(repr, options[:-1]))} or {options[-1]!r}"
            )
        return options.index(value)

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

    def out(self, out: Array | None, shape: Shape, dtype: DType) -> Array:
        """The caller's `out`, or else a new array. It takes memory, so it is the last check."""
        if out is None:
            return empty(shape, dtype)
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{self.op}: out is a {type(out).__name__}, but must be a NumPy array")
        self.unmasked("out", out)
        if native(out.dtype) != native(dtype):
            raise TypeError(f"{self.op}: out is {dtype_name(out.dtype)}, but the result is {dtype_name(dtype)}")
        self.shaped("out", out, shape)
        if not out.flags.writeable:
            raise self.error("out is read-only")
        return out
