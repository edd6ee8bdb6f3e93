"""Tensors as NumPy arrays and back, in memory that PyTorch owns.

`Tensor.numpy()` and `torch.from_numpy()` would leave it unresizable, which breaks `resize_`, `out=` and FSDP.
"""

import ctypes
import mmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import BFLOAT16, Array, DType, Shape

_NAMES = "float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool"
_NUMPY_TYPES: dict[torch.dtype, DType] = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_NUMPY_TYPES[torch.bfloat16] = BFLOAT16
_TORCH_TYPES = {dtype: kind for kind, dtype in _NUMPY_TYPES.items()}
_INTERFACES = {kind: {"version": 3, "typestr": dtype.str, "descr": dtype.descr} for kind, dtype in _NUMPY_TYPES.items()}

# Huge pages halve the time that a new result takes to write. NumPy asks for them from this size, and PyTorch never.
_HUGE_BYTES = 4 << 20
_MADV_HUGEPAGE = getattr(mmap, "MADV_HUGEPAGE", 0)  # Linux's
if _MADV_HUGEPAGE:
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class _Loan:
    """The `base` of an array that views a tensor."""

    __slots__ = "__array_interface__", "tensor"

    def __init__(self, tensor: Tensor, address: int) -> None:
        self.tensor = tensor
        interface: dict[str, Any] = {**_INTERFACES[tensor.dtype], "shape": tensor.shape, "data": (address, False)}
        if not tensor.is_contiguous():
            interface["strides"] = tuple(stride * tensor.itemsize for stride in tensor.stride())
        self.__array_interface__ = interface


def as_array(tensor: Tensor) -> Array | None:
    """A view, or None if the tensor's storage has been freed."""
    if address := tensor.data_ptr() if tensor.untyped_storage().nbytes() else 0:
        return np.asarray(_Loan(tensor, address))
    return None if tensor.numel() else np.empty(tensor.shape, _NUMPY_TYPES[tensor.dtype])


def _new(shape: Shape, dtype: DType) -> Tensor:
    return torch.empty(shape, dtype=_TORCH_TYPES[dtype], device="cpu")


def allocate(shape: Shape, dtype: DType) -> Array:
    """An array, not empty, that `as_tensor` need not copy."""
    try:
        tensor = _new(shape, dtype)
    except (RuntimeError, TypeError):  # The second is for a size past int64.
        raise MemoryError from None
    address = tensor.data_ptr()
    if _MADV_HUGEPAGE and tensor.nbytes >= _HUGE_BYTES:
        _madvise(address - address % mmap.PAGESIZE, tensor.nbytes, _MADV_HUGEPAGE)
    return np.asarray(_Loan(tensor, address))


def as_tensor(array: Array) -> Tensor:
    if not array.size:
        return _new(array.shape, array.dtype)
    if not isinstance(array.base, _Loan):
        array, values = allocate(array.shape, array.dtype), array
        array[...] = values
    tensor: Tensor = array.base.tensor  # type: ignore[union-attr, unused-ignore]
    return tensor


def attached(array: Array) -> dict[str, Any]:
    """A place for objects that are to live as long as the memory of a tensor's view. No copy or pickle has them."""
    return vars(array.base.tensor.untyped_storage()) if isinstance(array.base, _Loan) else {}


def version(array: Array) -> int:
    """How often PyTorch has written to a tensor's view, if it counts that."""
    return array.base.tensor._version if isinstance(array.base, _Loan) and not array.base.tensor.is_inference() else 0
