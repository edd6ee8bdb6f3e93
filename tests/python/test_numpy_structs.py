"""The ctypes structs against the C headers, as the C compiler sees them."""

import ctypes
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from lanewise import _library, _structs

INCLUDE = Path(__file__).parents[2] / "include"
HEADERS = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in INCLUDE.glob("lanewise/*.h")), flags=re.S)
BODIES = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", HEADERS, re.S))

SCALARS = {
    ctypes.c_int32: "int32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_float: "float",
    ctypes.c_double: "double",
}


def assert_in_c(conditions):
    source = "#include <lanewise/lanewise.h>\n" + "".join(f'_Static_assert({c}, "{c}");\n' for c in conditions)
    command = [*shlex.split(os.environ.get("CC", "cc")), "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", sorted(BODIES))
def test_struct(name):
    struct = getattr(_structs, name.removeprefix("lw_"))
    assert [member for member, _ in struct._fields_] == re.findall(r"(\w+)(?:\[\w+\])?;", BODIES[name])
    for member, role in struct.roles.items():
        assert bool(re.search(rf"const \w+ \*{member};", BODIES[name])) == (role != _structs.OUT), member

    conditions = [f"sizeof({name}) == {ctypes.sizeof(struct)}"]
    for member, kind in struct._fields_:
        field, value = getattr(struct, member), f"(({name} *)0)->{member}"
        conditions += [f"offsetof({name}, {member}) == {field.offset}", f"sizeof({value}) == {field.size}"]
        if issubclass(kind, ctypes.Array):
            kind, value = kind._type_, f"{value}[0]"
        choices = "".join(f"{c_name}: {int(scalar is kind)}, " for scalar, c_name in SCALARS.items())
        conditions.append(f"_Generic({value}, {choices}default: {int(kind is ctypes.c_void_p)})")
    assert_in_c(conditions)


def test_constants():
    limits = [f"LW_{name} == {getattr(_structs, name)}" for name in dir(_structs) if name.startswith("MAX_")]
    assert_in_c([*limits, f"LW_ERROR_WORKSPACE == {_library.ERROR_WORKSPACE}"])
