"""Threads, forks, the workspace and the environment."""

import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy_cases import CASES, assert_same, make

import lanewise as lw
from lanewise import _conv, _runtime, _scatter, _workspace

SETTINGS = "LANEWISE_ISA", "LANEWISE_NUM_THREADS", "OMP_NUM_THREADS"

# Each script gets work(), which is large enough to be split, and returns how many threads it started.
PRELUDE = """
import os, signal
import numpy as np

def work():
    import lanewise as lw
    x, before = np.arange(2000, dtype=np.float32), len(os.listdir("/proc/self/task"))
    assert (lw.ger(x, x) == x[:, None] * x).all()
    return len(os.listdir("/proc/self/task")) - before

def work_in_a_child():
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(work())
    return os.wait()[1]
"""


def python(script, **variables):
    """What a new interpreter prints, and its warnings."""
    inherited = {key: value for key, value in os.environ.items() if key not in SETTINGS}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script], env=inherited | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def graph():
    rng = np.random.default_rng(0)
    return rng.standard_normal((200_000, 8), np.float32), rng.integers(0, 30_000, 200_000)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_environment_sets_the_threads(threads):
    output, _ = python("import lanewise as lw; print(lw.info()['threads'], work())", LANEWISE_NUM_THREADS=str(threads))
    assert output == f"{threads} {threads - 1}"


def test_threads_otherwise_follow_openmp():
    script = "import ctypes; ctypes.CDLL('libgomp.so.1'); import lanewise as lw; print(lw.info()['threads'], work())"
    assert python(script, OMP_NUM_THREADS="3")[0] == "3 2"
    assert python(script, OMP_NUM_THREADS="1")[0] == "1 0"
    assert python(script, OMP_PROC_BIND="true")[0] == python(script)[0]


def test_set_num_threads_overrides_the_environment():
    assert python("import lanewise as lw; lw.set_num_threads(4); print(work())", LANEWISE_NUM_THREADS="1")[0] == "3"


@pytest.mark.parametrize("text", ["", "0", "-2", "many", "99999"])
def test_threads_otherwise_follow_the_affinity_mask(text):
    script = (
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import lanewise; print(lanewise.info()['threads'])"
    )
    output, warnings = python(script, LANEWISE_NUM_THREADS=text)
    assert output == "1"
    assert ("LANEWISE_NUM_THREADS" in warnings) == bool(text)


def test_the_environment_caps_the_isa():
    script = "import lanewise as lw; print(lw.info()['isa'], lw.info()['available_isas'])"
    assert python(script, LANEWISE_ISA="generic") == ("generic ['generic']", "")
    output, warnings = python(script, LANEWISE_ISA="mmx")
    assert output == python(script)[0]
    assert 'LANEWISE_ISA is "mmx"' in warnings


def test_the_environment_disables_features():
    script = "import lanewise as lw; print(*lw.info()['features'])"
    assert "bf16_dot" not in python(script, LANEWISE_DISABLE="bf16_dot")[0]
    if lw.info()["isa"] == "avx512":
        assert ("bf16_dot" in python(script)[0]) == ("avx512_bf16" in Path("/proc/cpuinfo").read_text())


def test_a_missing_library_says_what_to_do(tmp_path):
    script = "try:\n    import lanewise\nexcept ImportError as error:\n    print(error)"
    assert "pip install" in python(script, LANEWISE_BUILD_DIR=str(tmp_path))[0]


def test_a_forked_child_runs_after_a_threaded_parent():
    assert python("print(work(), work_in_a_child(), work())", LANEWISE_NUM_THREADS="2")[0] == "1 0 0"


def test_a_forked_child_may_be_the_first_to_import():
    # The parent starts OpenMP's threads itself, as PyTorch would.
    script = """
import ctypes
task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(task, None, 2, 0)
print(work_in_a_child())
"""
    assert python(script, LANEWISE_NUM_THREADS="2")[0] == "0"


def test_results_do_not_depend_on_the_threads(graph):
    results = []
    for threads in (1, 2, 5):
        with _runtime.using_threads(threads):
            results.append(lw.graph_softmax(*graph).tobytes())
    assert len(set(results)) == 1


def test_calls_release_the_gil():
    x, out = np.ones(1000, np.float32), np.zeros((1000, 1000), np.float32)
    seen, start = [], threading.Event()
    watcher = threading.Thread(target=lambda: seen.append(start.wait()))
    interval = sys.getswitchinterval()
    # The watcher can now run only when this thread lets the GIL go of its own accord.
    sys.setswitchinterval(1000)
    try:
        lw.ger(x, x, out=out)
        watcher.start()
        start.set()
        assert any(lw.ger(x, x, out=out) is out and seen for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_many_python_threads_while_one_changes_the_thread_count(graph):
    src, index = (array[:40_000] for array in graph)
    calls = [lambda: (lw.graph_softmax(src, index),)] * 8 + [make(name).run for name in CASES]
    expected, before = [call() for call in calls], lw.info()["threads"]

    def run(number):
        assert_same(calls[number % len(calls)](), expected[number % len(calls)])
        with pytest.raises(ValueError, match=f"is {-1 - number},"):
            lw.graph_softmax(src[:1], [-1 - number])

    with ThreadPoolExecutor(8) as pool:
        runs, counts = [pool.submit(run, number) for number in range(4 * len(calls))], itertools.cycle([1, 4, 2, 3])
        while wait(runs, timeout=1e-4).not_done:
            lw.set_num_threads(next(counts))
    lw.set_num_threads(before)
    for done in runs:
        done.result()


def test_settings_that_change_during_a_call_do_not_reach_it(graph, monkeypatch):
    """Each look at the settings finds others, as if another thread had just changed them."""
    expected, isas = lw.graph_softmax(*graph), [_runtime._ISAS.index(isa) for isa in lw.info()["available_isas"]]
    for order in (1, -1):
        contexts = itertools.cycle([_runtime._context(0, threads) for threads in (1, 4)[::order]])
        monkeypatch.setattr(_runtime, "context", partial(next, contexts))
        np.testing.assert_array_equal(in_a_new_thread(lambda: lw.graph_softmax(*graph)), expected)
    contexts = itertools.cycle([_runtime._context(isa, 1) for isa in isas])
    monkeypatch.setattr(_conv, "context", partial(next, contexts))
    assert lw.pack_weight(np.ones((1, 3, 1), np.float32)).shape == (1, 3, 1)


def test_a_thread_keeps_its_workspace(graph):
    def buffers():
        for edges in (1000, None, 1000, None):
            lw.graph_softmax(graph[0][:edges], graph[1][:edges])
            yield _workspace.local.workspace.buffer

    small, large, *later = in_a_new_thread(lambda: list(buffers()))
    assert 0 < small.nbytes < large.nbytes
    assert all(buffer is large for buffer in later)


def test_a_huge_workspace_is_given_back(graph, monkeypatch):
    monkeypatch.setattr(_workspace, "_MAX_KEPT_BYTES", 1000)
    result, kept = in_a_new_thread(lambda: (lw.graph_softmax(*graph), _workspace.local.workspace.bytes))
    assert kept == 0
    np.testing.assert_array_equal(result, lw.graph_softmax(*graph))


def test_an_interrupted_call_gives_it_back_too(graph, monkeypatch):
    def interrupted(*arguments):
        if status := run(*arguments):
            return status
        raise KeyboardInterrupt

    def kept():
        with pytest.raises(KeyboardInterrupt):
            lw.group_points(graph[1][:, None])
        return _workspace.local.workspace.bytes

    run = _scatter._group._run
    monkeypatch.setattr(_scatter._group, "_run", interrupted)
    monkeypatch.setattr(_workspace, "_MAX_KEPT_BYTES", 1000)
    assert in_a_new_thread(kept) == 0


def test_the_limit_is_on_all_that_a_thread_keeps(monkeypatch):
    def kept():
        assert lw.conv_map(np.arange(9000)[:, None] * [0, 1], [9000], 3).num_outputs == 8998
        return _workspace.local.workspace.bytes, _workspace.local.map_room.bytes

    monkeypatch.setattr(_workspace, "_MAX_KEPT_BYTES", limit := max(in_a_new_thread(kept)))
    assert 0 < sum(in_a_new_thread(kept)) <= limit
