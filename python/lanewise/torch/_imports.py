"""The one import finder of the patches: it serves stand-in modules, and calls back once a package has been imported."""

import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

import torch


class _StandIn(NamedTuple):
    """A loader."""

    make: Callable[[str], ModuleType]
    displaces: Callable[[], bool]  # a real module of its name

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.make(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """`make` has done everything."""


class _Watched:
    """Another loader, which is put back in its place as it runs."""

    def __init__(self, loader: Any, callback: Callable[[Any], None]) -> None:
        self._loader, self._callback = loader, callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._callback(module)


class _Finder:
    def __init__(self) -> None:
        self.stand_ins: dict[str, _StandIn] = {}
        self.callbacks: dict[str, Callable[[Any], None]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stand_in: Any = next((each for key, each in self.stand_ins.items() if fnmatchcase(f".{name}", key)), None)
        callback = next((each for key, each in self.callbacks.items() if fnmatchcase(name, key)), None)
        if stand_in is None and callback is None:
            return None
        spec = find_installed(name, path, target)
        if spec is None:
            return ModuleSpec(name, stand_in) if stand_in else None
        if stand_in and stand_in.displaces():
            return ModuleSpec(name, stand_in, origin=spec.origin)
        if callback:
            spec.loader = _Watched(spec.loader, callback)  # type: ignore[assignment]
        return spec

    def enter(self) -> "_Finder":
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return self


_finder = _Finder()


def find_installed(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
    """What an import would find without the patches."""
    others = (each for each in sys.meta_path if not isinstance(each, _Finder) and hasattr(each, "find_spec"))
    spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
    # A folder of sources that was never built shows as a package with no loader.
    return spec if spec and spec.loader else None


def serve(pattern: str, make: Callable[[str], ModuleType], *, needs_gpu: bool = True) -> None:
    """`make(name)` stands in for a module that is missing, or that needs a GPU where there is none.

    The shell's pattern is matched against the module's name with a dot before it.
    """
    _finder.enter().stand_ins[pattern] = _StandIn(make, lambda: needs_gpu and not torch.cuda.is_available())


def displace(name: str, make: Callable[[str], ModuleType]) -> None:
    """`make(name)` stands in for a module, whether or not there is a real one."""
    _finder.enter().stand_ins[f".{name}"] = _StandIn(make, lambda: True)


def when_imported(pattern: str, callback: Callable[[Any], None]) -> None:
    """Calls back with each real module of such a name, at once if it has been imported already."""
    _finder.enter().callbacks[pattern] = callback
    for name, module in list(sys.modules.items()):
        if fnmatchcase(name, pattern) and module and not isinstance(module.__loader__, _StandIn):
            callback(module)


def module_of(name: str, entry_points: dict[str, Any]) -> ModuleType:
    """A module in which any other entry point exists too, and raises when it is called."""

    def lacking(entry_point: str) -> Callable[..., None]:
        if entry_point.startswith("_"):
            raise AttributeError(f"module {name!r} has no attribute {entry_point!r}")

        def refuse(*_args: object, **_kwargs: object) -> None:
            raise NotImplementedError(f"lanewise has no stand-in for {name}.{entry_point}")

        return refuse

    module = ModuleType(name)
    vars(module).update(entry_points, __getattr__=lacking)
    return module
