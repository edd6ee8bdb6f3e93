"""Arrays in .npy files and in headerless dumps."""

import math
import re
import warnings
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import BinaryIO, NoReturn

import numpy as np
from numpy.lib import format as npy

from .._arrays import BFLOAT16, Array, DType, Shape, dtype_name
from ._common import BadInput

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DUMP_TYPES = {"bfloat16": BFLOAT16} | {name: np.dtype(name) for name in ("float16", "float32", "float64", *_INTEGERS)}
_DUMP_EXAMPLE = "FILE.bin:float32:2000x8"
# The NPU copies whole blocks, so a dump may end in padding.
_BLOCK_BYTES = 32


@dataclass(frozen=True)
class Source:
    """A file as the command line names it. Only a headerless one has a `layout`."""

    path: Path
    layout: tuple[DType, Shape] | None = None

    @classmethod
    def parse(cls, text: str) -> "Source":
        if text.lower().endswith(".npy"):
            return cls(Path(expanduser(text)))
        if text.count(":") < 2:
            raise BadInput(f"'{text}' is no .npy file, so it needs a type and a shape, as in {_DUMP_EXAMPLE}")
        path, dtype, shape = text.rsplit(":", 2)
        if dtype not in _DUMP_TYPES:
            raise BadInput(f"{path}: the type is '{dtype}', but must be one of {', '.join(_DUMP_TYPES)}")
        if not re.fullmatch(r"[0-9]{1,18}(x[0-9]{1,18})*", shape):
            raise BadInput(f"{path}: the shape is '{shape}', but must be sizes joined by x, as in {_DUMP_EXAMPLE}")
        return cls(Path(expanduser(path)), (_DUMP_TYPES[dtype], tuple(map(int, shape.split("x")))))

    def load(self) -> Array:
        """The shape is held against the file's size before any memory is taken for it."""
        if self.path.exists() and not self.path.is_file():
            raise BadInput(f"{self.path} is not a regular file")
        return self._load_dump(*self.layout) if self.layout else self._load_npy()

    def _check_size(self, dtype: DType, shape: Shape, offset: int = 0) -> None:
        found, needed = self.path.stat().st_size - offset, math.prod(shape) * dtype.itemsize
        if found != needed and not (self.layout and found == needed + -needed % _BLOCK_BYTES):
            raise BadInput(f"{self.path} holds {found} bytes of data, but {describe(dtype, shape)} takes {needed}")

    def _load_dump(self, dtype: DType, shape: Shape) -> Array:
        self._check_size(dtype, shape)
        try:
            return np.fromfile(self.path, dtype, math.prod(shape)).reshape(shape)
        except (ValueError, OverflowError) as error:  # Too many axes, or absurd ones beside an empty one.
            raise BadInput(f"{self.path}: no array can be {describe(dtype, shape)}: {error}") from None

    def _load_npy(self) -> Array:
        with self.path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's parser remarks on a damaged header.
            try:
                mapped = npy.open_memmap(self.path, "r")
            except OSError:
                raise
            except Exception:  # A damaged header fails in Python's own tokenizer and parser too.
                self._refuse_npy(file)
        if mapped.dtype.kind not in "iuf" and mapped.dtype != BFLOAT16:
            raise BadInput(f"{self.path} holds {mapped.dtype}, but must hold integers or floats")
        self._check_size(mapped.dtype, mapped.shape, mapped.offset)
        return np.array(mapped)

    def _refuse_npy(self, file: BinaryIO) -> NoReturn:
        """NumPy's errors do not say what a file lacks."""
        damaged = BadInput(f"{self.path} is not a .npy file, or its header is damaged, or it is cut short")
        try:
            npy.read_magic(file)
            shape, _, dtype = npy.read_array_header_1_0(file)
        except Exception:
            raise damaged from None
        if dtype.hasobject:
            raise BadInput(f"{self.path} holds pickled objects, which are never loaded")
        if min(shape, default=0) >= 0:
            self._check_size(dtype, shape, file.tell())
        raise damaged


def describe(dtype: DType, shape: Shape) -> str:
    """As in `float32:2000x8`."""
    return f"{dtype_name(dtype)}:{'x'.join(map(str, shape))}"


def save(path: Path, array: Array) -> str:
    """Writes a .npy file or a headerless one, by the suffix. Returns the text that names it on a command line."""
    array, headed = np.asarray(array, order="C"), path.suffix == ".npy"
    file = path.open("wb")
    try:
        # NumPy's own writers miss an error that shows only when the file is closed.
        with file:
            if headed:
                npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.write(array.data)
    except OSError as error:
        path.unlink()
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    return str(path) if headed else f"{path}:{describe(array.dtype, array.shape)}"


def as_numbers(array: Array) -> Array:
    """The array in a type that NumPy can compute with: bfloat16 is the upper half of a float32."""
    if array.dtype != BFLOAT16:
        return array
    return (array["bfloat16"].astype(np.uint32) << np.uint32(16)).view(np.float32)
