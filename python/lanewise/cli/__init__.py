"""The `lanewise` command, which has no Python interface. Its libraries are optional, so this module imports none."""

import io
import sys
from importlib.util import find_spec

__all__ = ["launch"]

_EXTRA = ("typer", "rich", "matplotlib", "pypcd4", "chardet")


def launch() -> None:
    """The entry point."""
    missing = [name for name in _EXTRA if find_spec(name) is None]
    if missing:
        print(f"lanewise: the command needs the 'cli' extra: pip install {' '.join(missing)}", file=sys.stderr)
        sys.exit(2)

    # A name from a file may have characters that the terminal lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from ._main import app

    app(prog_name="lanewise")
