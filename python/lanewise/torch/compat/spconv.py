"""Makes `import spconv` find the drop-in."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

from .. import spconv as drop_in
from .._imports import serve
from . import cumm, spconv_utils


def _package(name: str, **members: object) -> ModuleType:
    """With no search path of its own, a submodule that it lacks cannot come from the real package."""
    package = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(package).update(members)
    sys.modules.update({f"{name}.{key}": value for key, value in members.items() if isinstance(value, ModuleType)})
    return package


def _cumm() -> ModuleType:
    return _package("cumm", tensorview=cumm, core_cc=_package("cumm.core_cc", tensorview_bind=cumm))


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
