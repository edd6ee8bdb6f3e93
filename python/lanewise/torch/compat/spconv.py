"""Makes `import spconv` find the drop-in. What that lacks comes from an installed spconv, if there is one."""

import importlib
import sys
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from .. import spconv as drop_in
from .._imports import find_installed, serve
from . import cumm, spconv_utils


def _package(name: str, **members: object) -> ModuleType:
    package = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(package).update(members)
    sys.modules.update({f"{name}.{key}": value for key, value in members.items() if isinstance(value, ModuleType)})
    return package


def _cumm() -> ModuleType:
    return _package("cumm", tensorview=cumm, core_cc=_package("cumm.core_cc", tensorview_bind=cumm))


def _borrow(originals: list[Any], name: str) -> Any:
    """A submodule or a member of the installed modules. Each runs when first needed, and imports ours."""
    if not name.startswith("__"):
        try:
            for module in originals:
                if PathFinder.find_spec(name, getattr(module, "__path__", [])):
                    return importlib.import_module(f"{module.__name__}.{name}")
                if "__builtins__" not in vars(module):  # Running it adds that.
                    module.__loader__.exec_module(module)
                if name in vars(module):
                    return vars(module)[name]
        except (ImportError, OSError) as error:
            raise AttributeError(f"lanewise's spconv lacks {name!r}, and the installed one fails: {error}") from error
    raise AttributeError(f"module {originals[0].__name__!r} has no attribute {name!r}")


def _complete(spec: ModuleSpec, originals: dict[ModuleType, list[Any]]) -> None:
    """Puts an installed module behind ours of that name, and so its submodules. One of ours may have two names."""
    ours = sys.modules[spec.name]
    originals.setdefault(ours, []).append(module_from_spec(spec))
    vars(ours)["__getattr__"] = partial(_borrow, originals[ours])
    if folders := spec.submodule_search_locations:
        ours.__path__ = [*getattr(ours, "__path__", []), *folders]
        for name in [name for name in sys.modules if name.rpartition(".")[0] == spec.name]:
            if part := PathFinder.find_spec(name, folders):
                _complete(part, originals)


def install() -> ModuleType:
    """Takes the name `spconv` for the rest of this process, whether or not the real package is installed."""
    if sys.modules.get("spconv.pytorch") is drop_in:
        return sys.modules["spconv"]
    if sys.modules.get("spconv") is not None:
        raise RuntimeError("patch: spconv is imported already; call patch() before the imports that use it")

    package = _package(
        "spconv",
        pytorch=drop_in,
        constants=drop_in.constants,
        core=drop_in.core,
        utils=spconv_utils,
        ConvAlgo=drop_in.ConvAlgo,
        __version__=drop_in.__version__,
        SPCONV_VERSION_NUMBERS=[int(part) for part in drop_in.__version__.split(".")],
    )
    for name in drop_in.__all__:
        if isinstance(member := getattr(drop_in, name), ModuleType):
            sys.modules[f"spconv.pytorch.{name}"] = member
    if installed := find_installed("spconv"):
        package.__spec__ = installed  # Its modules ask where it is.
        _complete(installed, {})
    # spconv has a module of this name too, whose import would overwrite the string.
    sys.modules["spconv.__version__"] = package

    try:
        tensorview = importlib.import_module("cumm.tensorview")
    except ImportError:
        tensorview = _cumm().tensorview
    # Exporters look a layer's activation up among cumm's, which equal no others.
    drop_in.conv.no_activation = tensorview.gemm.Activation.None_
    return package


def enable() -> None:
    serve(".spconv", lambda _name: install())
    serve(".cumm", lambda _name: _cumm(), needs_gpu=False)
