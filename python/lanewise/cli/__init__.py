"""The `lanewise` command, which has no Python interface. Its libraries are optional, so this module imports none."""

import io
import re
import sys
from importlib import metadata

__all__ = ["launch"]

# The oldest versions that work, as in pyproject.toml.
_EXTRA = {"typer": "0.16", "rich": "13", "matplotlib": "3.6", "pypcd4": "1.1", "chardet": "7.8"}


def _has(name: str, oldest: str) -> bool:
    try:
        found, wanted = (list(map(int, re.findall("[0-9]+", text))) for text in (metadata.version(name), oldest))
    except metadata.PackageNotFoundError:
        return False
    return found >= wanted


def launch() -> None:
    """The entry point."""
    missing = [f'"{name}>={oldest}"' for name, oldest in _EXTRA.items() if not _has(name, oldest)]
    if missing:
        print(f"lanewise: the command needs the 'cli' extra: pip install {' '.join(missing)}", file=sys.stderr)
        sys.exit(2)

    # A name from a file may have characters that the terminal lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from ._main import app

    app(prog_name="lanewise")
