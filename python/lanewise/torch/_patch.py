"""Runs other packages' operators on lanewise, with no change to the code that calls them."""

import importlib.util
from collections.abc import Callable

from .compat import mmcv, spconv, torch_geometric

_PATCHES: dict[str, Callable[[], None]] = {
    "spconv": spconv.install,
    "mmcv": mmcv.install,
    "torch_geometric": torch_geometric.install,
}


def patch(*packages: str) -> None:
    """Makes "spconv", "mmcv" or "torch_geometric" run on lanewise. Call it before the model's imports.

    `spconv` becomes an alias of `lanewise.torch.spconv`, and need not be installed. The functions of the other two
    pass what they cannot serve on to the originals. With no argument: spconv, and whichever of them is installed.
    """
    for name in packages:
        if name not in _PATCHES:
            raise ValueError(f"patch: cannot patch {name!r}, only {', '.join(map(repr, _PATCHES))}")
    for name in packages or [name for name in _PATCHES if name == "spconv" or importlib.util.find_spec(name)]:
        _PATCHES[name]()
