"""This process's memory, as Linux counts it."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def _statm_bytes(field):
    return int(Path("/proc/self/statm").read_text().split()[field]) * resource.getpagesize()


def resident_bytes():
    return _statm_bytes(1)


@contextmanager
def capped(mib):
    """Allocations fail once this much more is mapped, so that a huge one cannot fill the machine."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (_statm_bytes(0) + (mib << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def in_a_new_process(function):
    """Runs a test module's function where the heap is fresh and a crash is a failure like any other."""
    code = f"from {function.__module__} import {function.__name__}; {function.__name__}()"
    folders = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": folders},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
