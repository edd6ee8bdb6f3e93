"""The ISA and the threads that calls run on, and the workspace that they share."""

import ctypes
import itertools
import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import Structure, byref, c_int64, c_void_p, sizeof
from functools import cache
from typing import Any, TypedDict

import numpy as np

from . import _library
from ._arrays import Array, Checks
from ._layout import address
from ._library import ERROR_WORKSPACE, VERSION, check, lib
from ._structs import MAX_THREADS, context_args

# A larger workspace is given back after its call.
_MAX_KEPT_BYTES = 256 << 20

_ISAS = [name.decode() for name in itertools.takewhile(bool, map(lib.lw_isa_name, itertools.count()))]


class Info(TypedDict):
    version: str
    isa: str
    available_isas: list[str]
    threads: int


class Scratch:
    """A buffer that grows to the largest size asked of it."""

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        self.buffer: Array = np.empty(0, np.uint8)
        self.address = self.bytes = 0

    def reserve(self, size: int) -> None:
        if size > self.bytes:
            self.release()
            self.buffer = np.empty(size, np.uint8)
            self.address, self.bytes = address(self.buffer), size

    def trim(self) -> None:
        if self.bytes > _MAX_KEPT_BYTES:
            self.release()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.workspace = Scratch()
        self.map_room = Scratch()
        self.threads: int | None = None


def _default_threads() -> int:
    text = os.environ.get("LANEWISE_NUM_THREADS", "").strip()
    if text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_THREADS:
        return int(text)
    if text:
        warnings.warn(
            f"LANEWISE_NUM_THREADS is {text!r}, not a count from 1 to {MAX_THREADS}; ignoring it", stacklevel=2
        )
    return min(len(os.sched_getaffinity(0)), MAX_THREADS)


local = _ThreadState()
_isa = 0
_threads = _default_threads()

if _warning := lib.lw_isa_warning():
    warnings.warn(_warning.decode(errors="replace"), stacklevel=2)


def _openmp_runtime(library: ctypes.CDLL) -> int | None:
    """Tells OpenMP runtimes apart, by the address of a function that each has."""
    function = getattr(library, "omp_get_max_threads", None)
    return None if function is None else ctypes.cast(function, c_void_p).value


class _Adapter:
    """The OpenMP adapter. When it is loaded, it binds to the process's global runtime, or else to its own."""

    def __init__(self) -> None:
        self.library: ctypes.CDLL | None = None
        self._runtime: int | None = None

    def load(self) -> ctypes.CDLL:
        path = _library.find("lanewise-openmp")
        if path is None:
            raise OSError("the package was built without OpenMP")
        shared = _openmp_runtime(ctypes.CDLL(None))
        if self.library is None:
            # The first file to answer to this name serves the whole process. Asking for it here follows the
            # interpreter's search path, so that a conda environment's PyTorch still gets the one it was built for.
            if not shared:
                with suppress(OSError):
                    ctypes.CDLL("libgomp.so.1")
            self.library = ctypes.CDLL(str(path))
        elif shared and shared != self._runtime:
            # A file is bound only once, and unloading it could pull it from under a running call, so load a copy.
            with suppress(OSError), tempfile.NamedTemporaryFile(suffix=path.name) as copy:
                copy.write(path.read_bytes())
                copy.flush()
                self.library = ctypes.CDLL(copy.name)
        self._runtime = shared or _openmp_runtime(self.library)
        return self.library


_adapter = _Adapter()


@cache
def _pool() -> ctypes.CDLL | None:
    """Loaded on first use, so that it binds to the OpenMP runtime that PyTorch has loaded by then, and shares its
    threads. Two runtimes would each keep a core spinning while the other works."""
    try:
        return _adapter.load()
    except OSError as error:
        warnings.warn(f"lanewise runs on one thread: {error}", stacklevel=2)
        return None


@cache
def _context(isa: int, threads: int) -> c_void_p:
    """Contexts are a few bytes each and are never freed, so no call can lose its own."""
    result = c_void_p()
    pool = _pool() if threads > 1 else None
    if pool:
        check(pool.lw_openmp_context_create(isa, threads, byref(result)))
    else:
        check(lib.lw_context_create(byref(context_args(sizeof(context_args), isa)), byref(result)))
    return result


def rejoin_pool() -> None:
    """Moves later calls to an OpenMP runtime that has been loaded since the first threaded call."""
    _pool.cache_clear()
    _context.cache_clear()


def context() -> c_void_p:
    return _context(_isa, local.threads or _threads)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Overrides the number of threads for this thread's calls."""
    before, local.threads = local.threads, min(threads, MAX_THREADS)
    try:
        yield
    finally:
        local.threads = before


def info() -> Info:
    """The library's version, the ISA that calls run on, those that they could, and the number of threads."""
    return {
        "version": VERSION,
        "isa": _ISAS[lib.lw_context_isa(_context(_isa, 1))],
        "available_isas": [name for isa, name in enumerate(_ISAS) if isa and lib.lw_isa_available(isa)],
        "threads": _threads,
    }


def set_num_threads(n: int) -> None:
    """Sets the most threads that a NumPy call uses. Results do not depend on it.

    The default is LANEWISE_NUM_THREADS, or else the CPUs that this process may use. `lanewise.torch` follows
    `torch.get_num_threads()` instead.
    """
    global _threads
    n = Checks("set_num_threads").integer("n", n, 1)
    if n > MAX_THREADS:
        raise ValueError(f"set_num_threads: n is {n}, but the limit is {MAX_THREADS}")
    _threads = n


def set_isa(name: str | None) -> None:
    """Runs later calls on one of `info()["available_isas"]`, or with None on the best."""
    global _isa
    available = info()["available_isas"]
    if name is not None and name not in available:
        raise ValueError(f"set_isa: name is {name!r}, but this process can use {', '.join(available)}")
    _isa = 0 if name is None else _ISAS.index(name)


class Operator:
    """One C operator. Calling it takes the members of its struct, and finds the workspace."""

    def __init__(self, name: str, struct: type[Structure], python_name: str | None = None) -> None:
        self._python_name = python_name
        self._struct = struct
        self._size = sizeof(struct)
        self._run = getattr(lib, f"lw_{name}")
        self._workspace_size = getattr(lib, f"lw_{name}_workspace_size", None)

    def arguments(self, **members: Any) -> Structure:
        return self._struct(self._size, **members)

    def __call__(self, **members: Any) -> None:
        self.run(self._struct(self._size, **members))

    def check_sizes(self, **sizes: Any) -> None:
        """Applies the limits that join several sizes. It needs no array, so it can come before any is copied."""
        self._workspace_bytes(context(), self.arguments(**sizes))

    def _workspace_bytes(self, current: c_void_p, args: Structure) -> int:
        assert self._workspace_size is not None
        needed = c_int64()
        check(self._workspace_size(current, byref(args), byref(needed)), self._python_name)
        return needed.value

    def run(self, args: Structure) -> None:
        # Read once: another thread may change the settings, and a workspace suits only the context that sized it.
        current, reference = context(), byref(args)
        if self._workspace_size is None:
            return check(self._run(current, reference), self._python_name)

        # The workspace of the last call is usually enough, and a refusal costs nothing.
        workspace = local.workspace
        args.workspace, args.workspace_bytes = workspace.address, workspace.bytes
        status = self._run(current, reference)
        if status == ERROR_WORKSPACE:
            workspace.reserve(self._workspace_bytes(current, args))
            args.workspace, args.workspace_bytes = workspace.address, workspace.bytes
            status = self._run(current, reference)
            workspace.trim()
        return check(status, self._python_name)
