"""Makes `import spconv` find the drop-in."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from .. import spconv as drop_in


def install() -> None:
    """Takes the name `spconv` for the rest of this process, whether or not the real package is installed."""
    if sys.modules.get("spconv.pytorch") is drop_in:
        return
    if sys.modules.get("spconv") is not None:
        raise RuntimeError("patch: spconv is imported already; call patch() before the imports that use it")

    # With no search path of its own, a submodule that the drop-in lacks cannot come from the real package.
    package = module_from_spec(ModuleSpec("spconv", None, is_package=True))
    children = {"pytorch": drop_in, "constants": drop_in.constants, "core": drop_in.core}
    vars(package).update(
        children,
        ConvAlgo=drop_in.ConvAlgo,
        __version__=drop_in.__version__,
        SPCONV_VERSION_NUMBERS=[int(part) for part in drop_in.__version__.split(".")],
    )
    sys.modules["spconv"] = package
    for name, module in children.items():
        sys.modules[f"spconv.{name}"] = module
    for name in ("constants", "conv", "core", "modules", "pool", "utils"):
        sys.modules[f"spconv.pytorch.{name}"] = getattr(drop_in, name)
