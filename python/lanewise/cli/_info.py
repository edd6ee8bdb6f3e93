"""`lanewise info`."""

import platform
from pathlib import Path

import lanewise as lw

from ._common import Isa, Json, Threads, configure, plain, print_json


def cpu_name() -> str:
    """The CPU's model, or its architecture where Linux names no model, as on ARM."""
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def info(as_json: Json = False, threads: Threads = None, isa: Isa = None) -> None:
    """Report the CPU, the ISAs and the threads."""
    configure(threads, isa)
    facts = lw.info()
    if as_json:
        print_json({"cpu": cpu_name(), **facts})
        return
    print(f"lanewise {facts['version']}")
    print(f"CPU:      {plain(cpu_name())}")
    print(f"ISA:      {facts['isa']} (available: {', '.join(facts['available_isas'])})")
    print(f"Features: {', '.join(facts['features']) or 'none'}")
    print(f"Multiply: {', '.join(f'{dtype} by {name}' for dtype, name in facts['multipliers'].items())}")
    print(f"Threads:  {facts['threads']}")
