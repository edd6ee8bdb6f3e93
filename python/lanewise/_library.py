"""Finds and loads the C library, and turns its statuses into exceptions."""

import ctypes
import os
import re
import sysconfig
from ctypes import c_char_p, c_int32, c_uint64, c_void_p
from importlib.util import find_spec
from pathlib import Path

ERROR_WORKSPACE = 4
_ERROR_MEMORY = 5


def _folders() -> list[Path]:
    # The variable points a source checkout at a build directory.
    if build := os.environ.get("LANEWISE_BUILD_DIR"):
        return [Path(build, "src"), Path(build, "onnxruntime")]
    # In an editable install, this file is in the build directory. Otherwise it is in the package.
    marker = find_spec("lanewise._built")
    root = Path((marker and marker.origin) or __file__).parent.parent
    # Where lib and lib64 differ, as on Fedora, the libraries are not beside the package.
    sites = root, Path(sysconfig.get_path("platlib"))
    return [*(site / ".lanewise.mesonpy.libs" for site in sites), root / "src", root / "onnxruntime"]


def find(name: str) -> Path | None:
    """The file of one of the package's libraries, such as "lanewise-openmp", if it was built."""
    pattern = re.compile(rf"lib{name}(\.so[.\d]*|(\.0)?\.dylib|(-0)?\.dll)")
    files = (path for folder in _folders() for path in sorted(folder.glob("lib*")))
    return next((path for path in files if pattern.fullmatch(path.name) and path.is_file()), None)


def _load() -> ctypes.CDLL:
    path = find("lanewise")
    if path is None:
        raise ImportError(
            "lanewise: liblanewise is missing. Install the package with `pip install .`, "
            "or set LANEWISE_BUILD_DIR to a Meson build directory."
        )
    library = ctypes.CDLL(str(path))
    for name in (
        "lw_version",
        "lw_last_error",
        "lw_isa_name",
        "lw_isa_warning",
        "lw_feature_name",
        "lw_conv_multiplier",
    ):
        getattr(library, name).restype = c_char_p
    for name in ("lw_context_isa", "lw_context_features", "lw_context_threads"):
        getattr(library, name).argtypes = [c_void_p]
    library.lw_context_features.restype = c_uint64
    library.lw_feature_name.argtypes = [c_uint64]
    library.lw_isa_available.argtypes = library.lw_isa_name.argtypes = [c_int32]
    return library


# ctypes releases the GIL around each call.
lib = _load()
VERSION: str = lib.lw_version().decode()


def check(status: int, op: str | None = None, members: dict[str, str] | None = None) -> None:
    """A message opens with the C function's name. `op` replaces it, and `members` other names, with Python's."""
    if status:
        message = lib.lw_last_error().decode(errors="replace")
        if op is not None:
            message = f"{op}: {message.partition(': ')[2]}"
        for member, name in (members or {}).items():
            message = message.replace(member, name)
        raise MemoryError(message) if status == _ERROR_MEMORY else ValueError(message)
