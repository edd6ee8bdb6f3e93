"""Loads the library's thread pool, bound to the OpenMP runtime that the process already uses."""

import ctypes
import platform
import tempfile
import warnings
from contextlib import suppress
from functools import cache

from . import _library


def _openmp_runtime(library: ctypes.CDLL) -> int | None:
    """Tells OpenMP runtimes apart, by the address of a function that each has."""
    function = getattr(library, "omp_get_max_threads", None)
    return None if function is None else ctypes.cast(function, ctypes.c_void_p).value


class _Adapter:
    """The OpenMP adapter. When it is loaded, it binds to the process's global runtime, or else to its own."""

    def __init__(self) -> None:
        self.library: ctypes.CDLL | None = None
        self._runtime: int | None = None

    def load(self) -> ctypes.CDLL:
        path = _library.find("lanewise-openmp")
        if path is None:
            raise OSError("the package was built without OpenMP")
        if platform.system() != "Linux":  # There it brings its own threads.
            return ctypes.CDLL(str(path))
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
def pool() -> ctypes.CDLL | None:
    """Binds to the OpenMP runtime that is loaded by then. `rejoin_pool` has it bind again, to share PyTorch's threads:
    two runtimes would each keep a core spinning while the other works."""
    try:
        return _adapter.load()
    except OSError as error:
        warnings.warn(f"lanewise runs on one thread: {error}", stacklevel=2)
        return None
