"""usage: python -m lanewise.torch SCRIPT [ARGUMENT...]
       python -m lanewise.torch -m MODULE [ARGUMENT...]

Runs a program as Python would, with every patch of `lanewise.torch.patch`. For several processes:
       torchrun [OPTION...] -m lanewise.torch SCRIPT [ARGUMENT...]"""

import builtins
import importlib.util
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from ._imports import when_imported
from ._patch import PATCHES, enable


def _launch_workers_alike(api: Any) -> None:
    """For a program that is torchrun itself, or that starts its workers as torchrun does."""
    launch = api.launch_agent

    def launch_agent(config: Any, entrypoint: Any, args: list[Any], *rest: Any, **options: Any) -> Any:
        if args[:1] == ["-u"] and isinstance(entrypoint, str):
            args = ["-u", "-m", "lanewise.torch", *args[1:]]
        return launch(config, entrypoint, args, *rest, **options)

    api.launch_agent = launch_agent


def _run_file(path: str) -> None:
    """Unlike `run_path`, leaves the program as `__main__`, for what its threads and exit handlers pickle."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __loader__=loader, __builtins__=builtins)
    exec(loader.source_to_code(loader.get_data(path), path), vars(module))


def main() -> None:
    # `torch.distributed.launch` puts this before the arguments of what it takes for the program.
    rank = [sys.argv.pop(1)] if sys.argv[1:] and sys.argv[1].startswith(("--local-rank=", "--local_rank=")) else []
    is_module = sys.argv[1:2] == ["-m"]
    program, *arguments = sys.argv[1 + is_module :] or [""]
    if program in ("-h", "--help"):
        return print(__doc__)
    if not program or program.startswith("-"):
        sys.exit(__doc__)

    enable(PATCHES)
    when_imported("torch.distributed.launcher.api", _launch_workers_alike)
    sys.argv = [program, *rank, *arguments]
    if is_module:
        if program.startswith(".") or not importlib.util.find_spec(program.partition(".")[0]):
            sys.exit(f"lanewise.torch: there is no module named {program}")
        sys.modules["__main__"] = ModuleType("__main__")
        runpy._run_module_as_main(program)  # type: ignore[attr-defined]
    elif os.path.exists(program):
        if not getattr(sys.flags, "safe_path", sys.flags.isolated):
            sys.path[0] = os.path.dirname(os.path.realpath(program))
        if program.endswith(".py"):
            _run_file(os.path.abspath(program))
        else:
            runpy.run_path(os.path.abspath(program), run_name="__main__")
    else:
        sys.exit(f"lanewise.torch: there is no file {program}")


if __name__ == "__main__":
    main()
