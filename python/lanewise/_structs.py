"""The limits of the C headers, and the means to declare their structs member for member."""

import sys
from ctypes import Structure, c_int64, c_uint64, c_void_p
from typing import Any

MAX_ROWS = (1 << 31) - 1
MAX_CHANNELS = 1 << 20
MAX_TAPS = 1 << 15
MAX_DIMS = 4
MAX_THREADS = 4096

Axes = c_int64 * MAX_DIMS

# Pointers, by what C does with the array: reads it, reads it as integers of `index_type`, or writes it.
IN, INDEX, OUT = ROLES = "in", "index", "out"

# Members in a row that share a ctypes type or a role: (type, "name name ...").
Run = tuple[Any, str]


def struct(name: str, *runs: Run) -> Any:
    """The struct lw_NAME, from its members after `size`. The test against the compiler finds it here, as NAME."""
    # Keywords are interned, and a dictionary finds its own key sooner than an equal one.
    kinds = {
        member: kind for kind, members in ((c_uint64, "size"), *runs) for member in map(sys.intern, members.split())
    }
    fields = [(member, c_void_p if kind in ROLES else kind) for member, kind in kinds.items()]
    roles = {member: kind for member, kind in kinds.items() if kind in ROLES}
    result = globals()[name] = type(name, (Structure,), {"_fields_": fields, "roles": roles, "__slots__": ("arrays",)})
    return result
