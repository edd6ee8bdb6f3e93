"""What an installed package must hold. scripts/check runs this on a wheel."""

import _ctypes
import ctypes
import platform
import re
from importlib import metadata
from pathlib import Path

import pytest

import lanewise as lw
import lanewise.onnx


def test_files():
    files = [str(path) for path in metadata.files("lanewise")]
    libraries = sorted(
        match[1] for name in files if (match := re.search(r"(lib[a-z-]+)(-0|\.0)?\.(so|dll|dylib)", name))
    )
    assert libraries == ["liblanewise", "liblanewise-onnxruntime", "liblanewise-openmp"]
    assert "lanewise/py.typed" in files
    assert not [name for name in files if name.endswith((".h", ".a", ".pc"))]
    assert Path(lw.__file__) == metadata.distribution("lanewise").locate_file("lanewise/__init__.py")


def test_metadata():
    assert metadata.version("lanewise") == lw.__version__
    assert [item[:5] for item in metadata.requires("lanewise") if "extra" not in item] == ["numpy"]


def test_the_pool_loads():
    lw.set_num_threads(2)
    assert lw._library.lib.lw_context_threads(lw._runtime.context()) == 2


def test_the_onnx_library_stays_loaded():
    library = ctypes.CDLL(lanewise.onnx.library_path())
    code = ctypes.string_at(library.RegisterCustomOps, 16)
    getattr(_ctypes, "FreeLibrary" if platform.system() == "Windows" else "dlclose")(library._handle)
    assert ctypes.string_at(library.RegisterCustomOps, 16) == code


@pytest.mark.skipif(platform.system() != "Linux", reason="only Linux lists the CPU's flags")
def test_the_best_isa_runs():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    best = "neon" if platform.machine() == "aarch64" else "generic"
    # An emulator shows the flags of its host.
    if best == "generic" and flags >= {"avx2", "fma", "f16c"}:
        best = "avx512" if flags >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"} else "avx2"
    assert lw.info()["isa"] == best
