"""Bad input raises an exception that names the argument, and never crashes."""

import contextlib
import multiprocessing
import random
import resource
from pathlib import Path

import numpy as np
import pytest
from numpy_cases import CASES, assert_same, make

import lanewise as lw

ONES = np.ones((2, 2), np.float32)
BOX = (0, 0, 0, 1, 1, 1)


@pytest.mark.parametrize("name", CASES)
def test_wrong_types_and_ranks(name):
    case = make(name)
    for argument, array in case.arrays().items():
        advice = "must hold integers" if array.dtype.kind == "i" else rf"{argument}\.astype\(np\.{array.dtype}\)"
        with pytest.raises(TypeError, match=f"{argument} is float64.*{advice}"):
            case.run(**{argument: array.astype(np.float64)})
        with pytest.raises(ValueError, match=argument):
            case.run(**{argument: array.flat[0]})


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"index\[1\] is 40, but num_nodes is 32", lambda: lw.graph_softmax(ONES, [0, 40], num_nodes=32)),
        (r"index\[0\] is -1", lambda: lw.graph_softmax(ONES, [-1, 0])),
        ("index holds .* int64", lambda: lw.graph_softmax(ONES, np.uint64([0, 2**63]))),
        (r"index has shape \[3\]", lambda: lw.graph_softmax(ONES, [0, 0, 0])),
        ("index is not an array", lambda: lw.graph_softmax(ONES, [0, [0]])),
        ("one of index and ptr", lambda: lw.graph_softmax(ONES)),
        ("ptr", lambda: lw.graph_softmax(ONES, ptr=[0, 3])),
        ("out overlaps x", lambda: lw.ger(ONES[0], ONES[1].copy(), out=ONES)),
        ("alpha", lambda: lw.ger(np.int16([1]), np.int16([1]), alpha=1e6)),
        ("argsort", lambda: lw.reduce_groups(ONES, [0], [1, 1])),
        ("reduce is 'min'", lambda: lw.dynamic_scatter(ONES, [[0], [0]], "min")),
        ("needs compare_mask", lambda: lw.reduce_groups_backward(ONES, [0, 1], [0, 1])),
        ("coors.*4294967297", lambda: lw.group_points([[2**32 + 1]])),
        ("valid_indices", lambda: lw.subm_conv_grad_im2col([0], [54], ONES, 3)),
        ("indices.*4294967297", lambda: lw.conv_map([[0, 2**32 + 1]], [4], 3)),
        ("axis 0", lambda: lw.conv_out_shape((2, 188, 188), (3, 1, 1), stride=(2, 1, 1))),
        ("kernel_size", lambda: lw.sparse_conv(ONES, ONES[:, None], lw.conv_map([[0, 0], [0, 1]], [4], 3))),
        ("indices", lambda: lw.to_dense(ONES, [[0, 0], [1, 0]], [4], 1)),
        ("voxel_size", lambda: lw.voxel_grid_shape((0, 1, 1), BOX)),
        ("points has 2 columns", lambda: lw.dynamic_voxelize(ONES, (1, 1, 1), BOX)),
        ("n is 0", lambda: lw.set_num_threads(0)),
        ("name is 'sse'", lambda: lw.set_isa("sse")),
    ],
)
def test_value_errors(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def test_mixed_float_types():
    with pytest.raises(TypeError, match="y is float16, but x is float32"):
        lw.ger(ONES[0], ONES[0].astype(np.float16))


def test_a_refused_call_leaves_out_untouched():
    out = ONES.copy()
    with pytest.raises(ValueError, match="index"):
        lw.graph_softmax(ONES, [0, -1], out=out)
    assert (out == 1).all()


EXTREMES = [0, 1, -1, 2, 3, 255, 2**15, 2**31 - 1, 2**31, -(2**31), 2**32 + 1, 2**63 - 1, -(2**63)]
JUNK = [*EXTREMES, 2**64, 10**400, 0.5, 1e-45, 1e300, np.nan, np.inf, None, True, "max", b"", [], [[]], {}, object()]


def mutated(rng, value):
    if rng.random() < 0.15:
        return rng.choice(JUNK)
    if isinstance(value, tuple) and value:
        at = rng.randrange(len(value))
        return (*value[:at], *rng.choices(JUNK, k=rng.choice([0, 1, 1, 1, 2])), *value[at + 1 :])
    if not isinstance(value, np.ndarray) or not value.size or not value.ndim:
        return rng.choice(JUNK)
    how = rng.random()
    if how < 0.5:
        is_float = value.dtype.kind == "f"
        result = value.astype(value.dtype if is_float else np.int64)
        result.flat[rng.randrange(value.size)] = rng.choice([np.nan, np.inf, -np.inf, 6e4] if is_float else EXTREMES)
        return result if is_float or rng.random() < 0.5 else result.astype(np.int32)
    if how < 0.8:
        shape = list(value.shape)
        at = rng.randrange(len(shape))
        shape[at : at + 1] = rng.choice([[], [0], [1], [shape[at] + 1], [shape[at] - 1], [shape[at], 1]])
        return np.resize(value, shape)
    return np.zeros(value.shape, rng.choice(["f2", "f4", "f8", "i1", "u8", "?", "c8", "O", "U1", "M8[s]"]))


def call_at_random(seed):
    # A huge but valid size must fail to allocate, not fill the machine.
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 28),) * 2)
    rng = random.Random(seed)
    for name in CASES:
        case = make(name, rng.choice([0, 1, 9, 41]), rng.choice([np.float32, np.float16]), seed)
        before = case.run()
        for _ in range(150):
            keys = rng.choices(list(case.arguments), k=rng.choice([1, 1, 2]))
            changes = {key: mutated(rng, case.arguments[key]) for key in keys}
            with contextlib.suppress(TypeError, ValueError, MemoryError):
                case.run(**changes)
        assert_same(case.run(), before)


@pytest.mark.parametrize("seed", range(4))
def test_no_call_crashes(seed):
    child = multiprocessing.get_context("spawn").Process(target=call_at_random, args=(seed,), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
