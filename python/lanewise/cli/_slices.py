"""Finds the files of one profile. msprof cuts it into op_summary_slice_N_TIME.csv."""

import re
from pathlib import Path

from ._common import BadInput

SLICE_ROWS = 1_000_000
_NAME = re.compile(r"(.*?)(?:_slice_([0-9]+))?(?:_([0-9]{14,}))?\.csv", re.IGNORECASE | re.DOTALL)
_PROFILES = "op_summary*.csv", "kernel_details*.csv"
# As deep as PROF_*/device_0/summary, seen from the folder that was given to msprof.
_DEPTH = 4


def _profiles(files: list[Path]) -> list[dict[int, Path]]:
    """Each profile's files by number. Slice 0 may go unnumbered, and each slice may bear its own time.

    So only a number that does not ascend with the time shows where another export begins.
    """
    names = ((path, _NAME.fullmatch(path.name)) for path in files if path.is_file())
    keys = sorted((path.parent, name[1], name[3] or "", int(name[2] or 0), path) for path, name in names if name)
    series: dict[tuple[Path, str], list[dict[int, Path]]] = {}
    for folder, stem, _, number, path in keys:
        exports = series.setdefault((folder, stem), [])
        if not exports or number <= max(exports[-1]):
            exports.append({})
        exports[-1][number] = path
    return [export for exports in series.values() for export in exports]


def find_slices(path: Path) -> dict[int, Path]:
    """From a folder that holds one profile, or from any of its files. Empty if a folder holds none."""
    if not path.is_dir():
        beside = _profiles(list(path.parent.glob("*.[cC][sS][vV]")))
        return next((files for files in beside if path in files.values()), {0: path})
    found = _profiles(
        [file for depth in range(_DEPTH) for name in _PROFILES for file in path.glob("*/" * depth + name)]
    )
    if len(found) > 1:
        firsts = ", ".join(str(files[min(files)]) for files in found)
        raise BadInput(f"{path} holds {len(found)} profiles. Name one of {firsts}")
    return found[0] if found else {}
