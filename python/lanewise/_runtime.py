"""The settings: the ISA and the threads that calls run on."""

import itertools
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int32, c_int64, c_uint64, c_void_p, sizeof
from functools import cache
from typing import TypedDict

from . import _openmp
from ._arrays import CONVOLVED, dtype_name
from ._checks import Checks
from ._library import VERSION, check, lib
from ._structs import MAX_THREADS, struct

_ContextArgs = struct(
    "context_args", (c_int32, "isa threads"), (c_void_p, "parallel_for pool"), (c_uint64, "disabled_features")
)

_ISAS = [name.decode() for name in itertools.takewhile(bool, map(lib.lw_isa_name, itertools.count()))]


class Info(TypedDict):
    version: str
    isa: str
    available_isas: list[str]
    features: list[str]
    multipliers: dict[str, str]
    threads: int


class _Override(threading.local):
    threads: int | None = None


def _threads_from_environment() -> int:
    text = os.environ.get("LANEWISE_NUM_THREADS", "").strip()
    if text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_THREADS:
        return int(text)
    if text:
        warnings.warn(
            f"LANEWISE_NUM_THREADS is {text!r}, not a count from 1 to {MAX_THREADS}; ignoring it", stacklevel=2
        )
    return 0


_override = _Override()
_isa = 0
_threads = _threads_from_environment()  # 0: as many as OpenMP would use

if _warning := lib.lw_isa_warning():
    warnings.warn(_warning.decode(errors="replace"), stacklevel=2)


@cache
def _context(isa: int, threads: int) -> c_void_p:
    """Contexts are a few bytes each and are never freed, so no call can lose its own."""
    result = c_void_p()
    pool = _openmp.pool() if threads != 1 else None
    if pool:
        check(pool.lw_openmp_context_create(isa, threads, byref(result)))
    else:
        check(lib.lw_context_create(byref(_ContextArgs(sizeof(_ContextArgs), isa)), byref(result)))
    return result


def rejoin_pool() -> None:
    """Moves later calls to an OpenMP runtime that has been loaded since the pool was."""
    _openmp.pool.cache_clear()
    _context.cache_clear()


def context() -> c_void_p:
    return _context(_isa, _override.threads or _threads)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Overrides the number of threads for this thread's calls."""
    before, _override.threads = _override.threads, min(threads, MAX_THREADS)
    try:
        yield
    finally:
        _override.threads = before


def info() -> Info:
    """The library's version, the ISA that calls run on, those that they could, its extensions, and the threads.

    `multipliers` says how a convolution of each type multiplies, if its channels are a multiple of 4.
    """
    features = lib.lw_context_features(_context(_isa, 1))
    return {
        "version": VERSION,
        "isa": _ISAS[lib.lw_context_isa(_context(_isa, 1))],
        "available_isas": [name for isa, name in enumerate(_ISAS) if isa and lib.lw_isa_available(isa)],
        "features": [lib.lw_feature_name(1 << bit).decode() for bit in range(64) if features >> bit & 1],
        "multipliers": {
            dtype_name(dtype): lib.lw_conv_multiplier(_context(_isa, 1), code, c_int64(64)).decode()
            for dtype, code in CONVOLVED.items()
        },
        "threads": _threads or lib.lw_context_threads(_context(_isa, 0)),
    }


def set_num_threads(n: int) -> None:
    """Sets the most threads that a NumPy call uses. Results do not depend on it.

    The default is LANEWISE_NUM_THREADS, OMP_NUM_THREADS, or else the CPUs that this process may use. `lanewise.torch`
    follows `torch.get_num_threads()` instead.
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
