"""The operators run on PyTorch's threads, and survive a fork."""

import os
import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader

import lanewise.torch as lt
from lanewise import _runtime

# Prints the threads that an operator starts: once PyTorch has run on three, and once it is allowed two more.
COUNT_THREADS = """
import ctypes, os, sys
import numpy as np
import lanewise as lw

if sys.argv[1] != "torch first":
    lw.set_num_threads(2)
    lw.ger(np.ones(2048, "f"), np.ones(2048, "f"))
if sys.argv[1] == "another runtime":
    ctypes.CDLL(sys.argv[2], ctypes.RTLD_GLOBAL)

import torch
import lanewise.torch as lt

def added(call):
    before = set(os.listdir("/proc/self/task"))
    call()
    return len(set(os.listdir("/proc/self/task")) - before)

x = torch.ones(2048)
lt.ger(x[:1], x[:1])
torch.set_num_threads(3)
torch.ones(1 << 22).exp()
print(added(lambda: lt.ger(x, x)))
torch.set_num_threads(5)
print(added(lambda: lt.ger(x, x)))
"""


@pytest.mark.parametrize("order", ["torch first", "numpy first", "another runtime"])
def test_threads_are_shared_with_pytorch(order, tmp_path):
    # Some wheels bring a runtime under a name of their own. A copy of the one in use stands in for it.
    with open("/proc/self/maps") as maps:
        paths = [line.split()[-1] for line in maps]
    runtime = next(path for path in paths if os.path.basename(path).startswith(("libgomp", "libomp", "libiomp")))
    copy = tmp_path / "libprivate.so"
    with open(runtime, "rb") as file:
        copy.write_bytes(file.read())
    # MKL would otherwise hold PyTorch to the number of cores, and LLVM's runtime would refuse a copy of itself.
    env = {**os.environ, "MKL_DYNAMIC": "FALSE", "KMP_DUPLICATE_LIB_OK": "TRUE"}
    command = [sys.executable, "-c", COUNT_THREADS, order, copy]
    result = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True, timeout=120)
    assert result.stdout.split() == ["0", "2"]


def test_one_thread_is_followed(monkeypatch):
    asked, context = [], _runtime._context
    monkeypatch.setattr(_runtime, "_context", lambda isa, threads: asked.append(threads) or context(isa, threads))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    lt.ger(torch.ones(2), torch.ones(2))
    assert set(asked) == {1}


def test_forked_workers_after_the_parent_ran_threaded():
    module = lt.Voxelization([0.1] * 3, [-2] * 3 + [2] * 3, 4)
    scans = [torch.randn(200_000, 4) for _ in range(2)]
    expected = [list(module(scan)) for scan in scans]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = DataLoader(scans, batch_size=None, collate_fn=module, **options)
    torch.testing.assert_close([list(results) for results in loader], expected)
