"""Runs other packages' operators on lanewise, with no change to the code that calls them."""

import importlib
import importlib.util
import multiprocessing.spawn
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

# Each is a module of `compat`, whose `enable()` imports nothing of the package that it serves.
PATCHES = "spconv", "mmcv", "torch_geometric", "transformers", "extensions", "cuda", "mx_driving"
_PACKAGES = {"mmcv": "mmcv._ext", "torch_geometric": "torch_geometric"}

_enabled: list[str] = []


def _compat(name: str) -> Any:
    return importlib.import_module(f".compat.{name}", __package__)


class _Call:
    """Is made when it is unpickled."""

    def __init__(self, function: Callable[..., None], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _inherited() -> list[_Call]:
    """A spawned process unpickles these before it imports the program, and before it has its parent's `sys.path`."""
    path = [*sys.path, str(Path(__file__).parents[2])]
    return [_Call(multiprocessing.spawn.prepare, {"sys_path": path}), _Call(enable, _enabled)]


def enable(names: Iterable[str]) -> None:
    """Each patch takes effect when its package is imported, here and in the workers that this process starts."""
    if not _enabled:
        describe = multiprocessing.spawn.get_preparation_data
        multiprocessing.spawn.get_preparation_data = lambda name: {**describe(name), "lanewise": _inherited()}
    for name in names:
        if name not in _enabled:
            _compat(name).enable()
            _enabled.append(name)


def patch(*packages: str) -> None:
    """Makes other packages run on lanewise. Call it before the model's imports.

    - "spconv" becomes an alias of `lanewise.torch.spconv`, and need not be installed.
    - "mmcv", "torch_geometric" and "transformers" get our operators, and keep their own for what those cannot serve.
    - "extensions" stands in for the CUDA extensions of OpenPCDet, Pointcept, camera detectors and their forks.
    - "cuda" keeps on the CPU what a program sends to a GPU, if there is none.
    - "mx_driving" runs DrivingSDK's Python, with a stand-in for `torch_npu`, if there is no NPU.

    With no argument: spconv, and whichever of mmcv and torch_geometric is installed.
    """
    for name in packages:
        if name not in PATCHES:
            raise ValueError(f"patch: cannot patch {name!r}, only {', '.join(map(repr, PATCHES))}")
    for name in packages or ["spconv", *filter(importlib.util.find_spec, _PACKAGES)]:
        if name == "spconv":
            _compat(name).install()
        enable([name])
        if name in _PACKAGES:
            importlib.import_module(_PACKAGES[name])
