"""Calls a C operator on arrays."""

import math
from ctypes import Structure, addressof, byref, c_char, c_int64, c_void_p, sizeof
from typing import Any

import numpy as np

from . import _runtime
from ._arrays import CONVOLVED, INDEX_TYPES, INT32, INT64, NUMBERS, Array, address, empty, native
from ._library import ERROR_WORKSPACE, check, lib
from ._structs import INDEX, OUT, Run, struct
from ._workspace import local

_DTYPES = {dtype.newbyteorder(order): code for dtype, code in (NUMBERS | CONVOLVED).items() for order in ("<", ">")}
# The characters of the types whose every value fits in int32.
_NARROW = "bBhHi"
_memory_of = (c_char * 0).from_buffer


def _row_stride(array: Array, written: bool) -> int:
    """The elements from one row of a vector or a matrix to the next, or 0 if no stride describes it to C."""
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] > 1 and array.strides[1] != array.itemsize):
        return 0
    stride, rest = divmod(array.strides[0], array.itemsize)
    return 0 if rest or (written and abs(stride) < math.prod(array.shape[1:])) else stride


class Operator:
    """The function lw_NAME, from the members of lw_NAME_args after `size`. A call takes those members as keywords.

    A pointer takes an array or None, a `dtype` or `X_dtype` takes NumPy's, and a C array takes a tuple. The call finds
    each `X_stride` and `X_bytes`, `index_type` and the workspace, and goes through a copy of an array that C cannot
    use in place. It checks no shape and no type: that is for `Checks`.
    """

    def __init__(
        self, name: str, *runs: Run, python_name: str | None = None, python_members: dict[str, str] | None = None
    ) -> None:
        """Errors use `python_name` and `python_members`, where Python's names are not C's."""
        self._python_names = python_name, python_members
        self._struct = struct(f"{name}_args", *runs)
        self._size = sizeof(self._struct)
        self._run = getattr(lib, f"lw_{name}")
        self._workspace_size = getattr(lib, f"lw_{name}_workspace_size", None)

        names = [member for member, _ in self._struct._fields_]
        pointers = {member: role for member, role in self._struct.roles.items() if member != "workspace"}
        self._pointers = list(pointers.items())
        self._indices = [member for member in pointers if pointers[member] is INDEX]
        self._dtypes = [member for member in names if member.endswith("dtype")]
        self._strides = {member: f"{member}_stride" for member in pointers if f"{member}_stride" in names}
        self._sized = [(member, f"{member}_bytes") for member in pointers if f"{member}_bytes" in names]

    def _fill(self, members: dict[str, Any]) -> tuple[Structure, list[tuple[Array, Array]]]:
        """The struct, and each output that was replaced, with its replacement."""
        for name, bytes_name in self._sized:
            if (array := members.get(name)) is not None:
                members[bytes_name] = array.nbytes
        for name in self._dtypes:
            members[name] = _DTYPES[members[name]] if name in members else 0
        index_type = INT32
        for name in self._indices:
            if (array := members.get(name)) is not None and array.dtype.char not in _NARROW:
                index_type, members["index_type"] = INT64, INDEX_TYPES[INT64]

        arrays, replaced = [], []
        for name, role in self._pointers:
            if (array := members.get(name)) is None:
                continue
            flags = array.flags
            right_type = array.dtype == index_type if role is INDEX else array.dtype.isnative
            if right_type and flags.carray:
                members[name] = addressof(_memory_of(array))  # address(), without the cost of a call
            elif (readable := right_type and flags.aligned) and flags.c_contiguous:
                members[name] = array.ctypes.data
            elif readable and name in self._strides and (stride := _row_stride(array, role is OUT)):
                members[name], members[self._strides[name]] = array.ctypes.data, stride
            elif role is OUT:
                replaced.append((array, array := empty(array.shape, array.dtype)))
                members[name] = address(array)
            else:
                array = np.array(array, index_type if role is INDEX else native(array.dtype), order="C")
                members[name] = address(array)
            arrays.append(array)
        args = self._struct(self._size, **members)
        args.arrays = arrays  # They live as long as their addresses do.
        return args, replaced

    def __call__(self, **members: Any) -> None:
        args, replaced = self._fill(members)
        self.run(args)
        for out, result in replaced:
            out[...] = result

    def reference(self, members: dict[str, Any]) -> Any:
        """A pointer to the struct, for a C function that the binding calls by itself. Outputs must be contiguous."""
        return byref(self._fill(members.copy())[0])

    def check_sizes(self, **sizes: Any) -> None:
        """Applies the limits that join several sizes. It takes no array, so it can come before any memory is taken."""
        self._workspace_bytes(_runtime.context(), byref(self._struct(self._size, **sizes)))

    def _workspace_bytes(self, context: c_void_p, reference: Any) -> int:
        assert self._workspace_size is not None
        needed = c_int64()
        check(self._workspace_size(context, reference, byref(needed)), *self._python_names)
        return needed.value

    def run(self, args: Structure) -> None:
        # Read once: another thread may change the settings, and a workspace suits only the context that sized it.
        context, reference = _runtime.context(), byref(args)
        if self._workspace_size is None:
            status = self._run(context, reference)
        else:
            # The workspace of the last call is usually enough, and a refusal costs nothing.
            workspace = local.workspace
            args.workspace, args.workspace_bytes = workspace.address, workspace.bytes
            status = self._run(context, reference)
            if status == ERROR_WORKSPACE:
                try:
                    workspace.reserve(self._workspace_bytes(context, reference))
                    args.workspace, args.workspace_bytes = workspace.address, workspace.bytes
                    status = self._run(context, reference)
                finally:
                    local.trim()
        if status:
            check(status, *self._python_names)
