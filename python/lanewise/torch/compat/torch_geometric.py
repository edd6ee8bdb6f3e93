"""The softmax of PyTorch Geometric, in every layer that uses it."""

import functools
import importlib
import sys

from torch import Tensor

from .._softmax import softmax
from . import with_fallback


def _softmax(
    src: Tensor, index: Tensor | None = None, ptr: Tensor | None = None, num_nodes: int | None = None, dim: int = 0
) -> Tensor:
    # PyG's aggregations pass a `ptr` that is already shaped to broadcast.
    return softmax(src, index, None if ptr is None else ptr.flatten(), num_nodes, dim)


@functools.cache
def install() -> None:
    original = importlib.import_module("torch_geometric.utils").softmax
    patched = with_fallback(_softmax, original)
    # TorchScript compiles source, so it is given the original's.
    vars(patched)["__prepare_scriptable__"] = lambda: original
    # Each layer's module has bound the function under its own name by now.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch_geometric" and getattr(module, "__dict__", {}).get("softmax") is original:
            vars(module)["softmax"] = patched
