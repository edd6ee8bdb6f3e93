"""Runs other packages' operators on lanewise, with no change to the code that calls them."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor

from . import _mmcv
from ._bridge import FLOATS, INTEGERS
from ._softmax import softmax
from .spconv import _alias


def _all_readable(*values: object) -> bool:
    tensors = [value for value in values if isinstance(value, Tensor)]
    return all(value.is_cpu and value.dtype in FLOATS + INTEGERS for value in tensors)


def _with_fallback(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def route(*args: Any, **kwargs: Any) -> Any:
        if _all_readable(*args, *kwargs.values()):
            return ours(*args, **kwargs)
        return original(*args, **kwargs)

    return route


@functools.cache
def _patch_mmcv() -> None:
    # mmcv's own modules and mmdetection3d's copies of them all look these up in the extension on each call.
    extension = importlib.import_module("mmcv._ext")
    for ours in _mmcv.STAND_INS:
        setattr(extension, ours.__name__, _with_fallback(ours, getattr(extension, ours.__name__)))


@functools.cache
def _patch_torch_geometric() -> None:
    original = importlib.import_module("torch_geometric.utils").softmax

    def ours(
        src: Tensor, index: Tensor | None = None, ptr: Tensor | None = None, num_nodes: int | None = None, dim: int = 0
    ) -> Any:
        # PyG's aggregations pass a `ptr` that is already shaped to broadcast.
        return softmax(src, index, None if ptr is None else ptr.flatten(), num_nodes, dim)

    patched = _with_fallback(ours, original)
    # TorchScript compiles source, so it is given the original's.
    vars(patched)["__prepare_scriptable__"] = lambda: original
    # Each layer's module has bound the function under its own name by now.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch_geometric" and getattr(module, "__dict__", {}).get("softmax") is original:
            vars(module)["softmax"] = patched


_PATCHES: dict[str, Callable[[], None]] = {
    "spconv": _alias.install,
    "mmcv": _patch_mmcv,
    "torch_geometric": _patch_torch_geometric,
}


def patch(*packages: str) -> None:
    """Makes "spconv", "mmcv" or "torch_geometric" run on lanewise. Call it before the model's imports.

    `spconv` becomes an alias of `lanewise.torch.spconv`, and need not be installed. The functions of the other two
    pass GPU and float64 tensors on to the originals. With no argument: spconv, and whichever of them is installed.
    """
    for name in packages:
        if name not in _PATCHES:
            raise ValueError(f"patch: cannot patch {name!r}, only {', '.join(map(repr, _PATCHES))}")
    for name in packages or [name for name in _PATCHES if name == "spconv" or importlib.util.find_spec(name)]:
        _PATCHES[name]()
