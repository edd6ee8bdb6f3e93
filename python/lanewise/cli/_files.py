"""Arrays in .npy files and in headerless dumps."""

import io
import math
import re
import warnings
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from .._arrays import BFLOAT16, Array, DType, Shape, dtype_name
from ._common import BadInput

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DUMP_TYPES = {"bfloat16": BFLOAT16} | {name: np.dtype(name) for name in ("float16", "float32", "float64", *_INTEGERS)}
_DUMP_EXAMPLE = "FILE.bin:float32:2000x8"
# Version 3 differs from 2 only in the encoding of field names.
_NPY_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0, (3, 0): npy.read_array_header_2_0}
# Above any header of plain numbers. A damaged one can claim 4 GiB, which NumPy would allocate to read it.
_MAX_HEADER_BYTES = 1 << 13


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
        with self.path.open("rb") as file:
            dtype, shape, fortran_order = (*self.layout, False) if self.layout else self._read_header(file)
            found, needed = self.path.stat().st_size - file.tell(), math.prod(shape) * dtype.itemsize
            if found != needed:
                raise BadInput(f"{self.path} holds {found} bytes of data, but {describe(dtype, shape)} takes {needed}")
            values = np.fromfile(file, dtype)
        try:
            return values.reshape(shape, order="F" if fortran_order else "C")
        except (ValueError, OverflowError) as error:  # Too many axes, or absurd ones beside an empty one.
            raise BadInput(f"{self.path}: no array can be {describe(dtype, shape)}: {error}") from None

    def _read_header(self, file: BinaryIO) -> tuple[DType, Shape, bool]:
        head = io.BytesIO(file.read(_MAX_HEADER_BYTES))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python's parser remarks on a damaged header.
                shape, fortran_order, dtype = _NPY_READERS[npy.read_magic(head)](head)
        except Exception as error:  # A damaged header fails in Python's own tokenizer and parser too.
            raise BadInput(f"{self.path} is not a .npy file, or its header is damaged") from error
        file.seek(head.tell())
        if any(size < 0 or isinstance(size, bool) for size in shape):
            raise BadInput(f"{self.path} is damaged: its header gives the shape {list(shape)}")
        if dtype.hasobject:
            raise BadInput(f"{self.path} holds pickled objects, which are never loaded")
        if dtype.kind not in "iuf" and dtype != BFLOAT16:
            raise BadInput(f"{self.path} holds {dtype}, but must hold integers or floats")
        return dtype, shape, fortran_order


def describe(dtype: DType, shape: Shape) -> str:
    """As in `float32:2000x8`."""
    return f"{dtype_name(dtype)}:{'x'.join(map(str, shape))}"


def save(path: Path, array: Array) -> str:
    """Writes a .npy file or a headerless one, by the suffix. Returns the text that names it on a command line."""
    if path.suffix == ".npy":
        np.save(path, array, allow_pickle=False)
        return str(path)
    array.tofile(path)
    return f"{path}:{describe(array.dtype, array.shape)}"


def as_numbers(array: Array) -> Array:
    """The array in a type that NumPy can compute with: bfloat16 is the upper half of a float32."""
    if array.dtype != BFLOAT16:
        return array
    return (array["bfloat16"].astype(np.uint32) << np.uint32(16)).view(np.float32)
