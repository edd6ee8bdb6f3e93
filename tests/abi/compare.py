#!/usr/bin/env python3
"""compare.py BASELINE.abi LIBRARY.so [--record]

Fails if the library, built with debug information, breaks the baseline. New functions and members appended to a sized
struct are no break. --record then makes the library the new baseline.

abidiff's own suppression for appended members hides every other change to that struct, even two members swapped. So
they are cut from the library's description instead, and abidiff runs with none.
"""

import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[2] / "include"
ABIDW = [
    *("abidw", "--headers-dir", HEADERS, "--drop-private-types", "--exported-interfaces-only", "--drop-undefined-syms"),
    *("--no-architecture", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed"),
    *("--no-write-default-sizes", "--type-id-style", "hash"),
]


def sized_structs(corpus):
    return [struct for struct in corpus.iter("class-decl") if struct.find("data-member[1]/*[@name='size']") is not None]


def without_appended_members(description, baseline):
    known_bits = {struct.get("name"): int(struct.get("size-in-bits")) for struct in sized_structs(baseline)}
    corpus = ET.fromstring(description)
    for struct in sized_structs(corpus):
        bits = known_bits.get(struct.get("name"), sys.maxsize)
        for member in struct.findall("data-member"):
            if int(member.get("layout-offset-in-bits")) >= bits:
                struct.remove(member)
                struct.set("size-in-bits", str(bits))
    return ET.tostring(corpus)


def breaks(baseline, description):
    with tempfile.NamedTemporaryFile() as file:
        file.write(without_appended_members(description, ET.parse(baseline)))
        file.flush()
        # A renamed member is "harmless" to a binary, but not to its source.
        return subprocess.run(["abidiff", "--harmless", "--no-added-syms", baseline, file.name]).returncode != 0


def main(baseline, library, record=None):
    description = subprocess.check_output([*ABIDW, library])
    if b"<function-decl" not in description:
        sys.exit(f"{library} has no debug information")
    if (not record or Path(baseline).exists()) and breaks(baseline, description):
        sys.exit(f"{library} breaks the ABI in {baseline}")
    if record:
        Path(baseline).write_bytes(description)


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["--record"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
