"""Calls leave no memory behind, and a call past a limit takes none."""

import gc
import itertools
import pickle
import re
import sys

import numpy as np
from memory import capped, in_a_new_process, resident_bytes
from numpy_cases import CASES, make

import lanewise as lw

MAX_ROWS, MAX_CHANNELS, MAX_TAPS = 2**31 - 1, 2**20, 2**15


def refused_changes(case):
    """One call that Python refuses, and where there are indices, one that the library does."""
    name, array = next(iter(case.arrays().items()))
    yield {name: array.astype(np.float64)}
    yield from ({name: array} for name, array in itertools.islice(case.outside(), 1))


def call_ten_thousand_times():
    cases = [make(name) for name in CASES]
    calls = [(case, changes) for case in cases for changes in ({}, *refused_changes(case))]
    m, isas = make("pool,backward=False").arguments["m"], lw.info()["available_isas"]

    def repeat(count):
        for number, (case, changes) in zip(range(count), itertools.cycle(calls)):
            lw.set_num_threads(1 + number % 3)
            lw.set_isa(isas[number // 3 % len(isas)])
            pickle.loads(pickle.dumps(m))
            try:
                case.run(**changes)
            except (TypeError, ValueError):
                assert changes
            else:
                assert not changes
        gc.collect()
        sys._clear_type_cache()  # It holds on to the names that were looked up.
        return resident_bytes(), sys.getallocatedblocks()

    resident, objects = np.transpose([repeat(count) for count in (1000, *[2000] * 5)])
    # A leak grows all the time, while the kernel may add a huge page once. malloc's smallest block is 32 bytes.
    assert np.median(np.diff(resident)) < 2000 * 16, resident
    assert objects[-1] - objects[0] < 50, objects


def test_ten_thousand_calls_leave_no_memory_behind():
    in_a_new_process(call_ten_thousand_times)


def calls_past_a_limit(floats, ints):
    """The limit or the words that each call's message must hold. Its other arrays are legal, but too large to copy."""
    rows, channels, many, wide = MAX_ROWS + 1, MAX_CHANNELS + 1, MAX_ROWS, MAX_CHANNELS
    size, box = (1, 1, 1), (0, 0, 0, 9, 9, 9)
    m = lw.conv_map([[0, row] for row in range(64)], [64], 1)

    def aggregate(backward, pixels=1, channels=1, anchors=1, points=1, groups=1):
        arguments = (floats(1, pixels, channels), [[[1, 1]]], [[0]], floats(1, anchors, points, 1, 2))
        arguments += (floats(1, anchors, points, 1, 1, groups),)
        if backward:
            return lw.deformable_aggregation_backward(floats(1, anchors, channels), *arguments)
        return lw.deformable_aggregation(*arguments)

    for limit, n, c in ((MAX_ROWS, rows, 8), (MAX_ROWS, rows, 0), (MAX_CHANNELS, many, channels)):
        yield limit, lw.graph_softmax, floats(n, c), ints(n)
        yield limit, lw.graph_softmax_backward, floats(n, c), floats(n, c), ints(n)
        yield limit, lw.dynamic_scatter, floats(n, c), ints(n, 3)
        yield limit, lw.reduce_groups, floats(n, c), ints(many), ints(n)
        yield limit, lw.reduce_groups_backward, floats(many, c), ints(many), ints(n), "sum"
        yield limit, lw.subm_conv_grad_im2col, ints(many), ints(many), floats(n, c), 3
        yield limit, lw.dynamic_voxelize, floats(n, c), size, box
        yield limit, lw.voxelize, floats(n, c), size, box, 5, many
        yield limit, lw.to_dense, floats(n, c), ints(n, 2), [4], 1
        yield limit, lw.to_dense_backward, floats(1, c, 1 << 30), ints(n, 2)
        for backward in (False, True):
            yield limit, aggregate, backward, n, c
    yield MAX_ROWS, lw.graph_softmax, floats(many, 8), None, ints(rows + 1)
    yield MAX_ROWS, lw.group_points, ints(rows, 3)
    yield MAX_ROWS, lw.reduce_groups, floats(many, 8), ints(rows), ints(many)
    yield MAX_ROWS, lw.subm_conv_grad_im2col, ints(rows), ints(rows), floats(many, 8), 3
    yield MAX_ROWS, lw.voxelize, floats(many, 4), size, box, rows, many
    yield MAX_ROWS, lw.conv_map, ints(rows, 2), [4], 1
    yield MAX_ROWS, lw.conv_map, ints(many, 2), [4], 3
    yield MAX_ROWS, lw.to_dense, floats(many, 8), ints(many, 2), [4], rows
    for backward in (False, True):
        yield MAX_ROWS, aggregate, backward, many, 8, 1 << 16, 1 << 16
        yield MAX_CHANNELS, aggregate, backward, many, 8, 1, 1, channels

    for limit, weight in (
        (MAX_CHANNELS, floats(channels, 1, wide)),
        (MAX_CHANNELS, floats(wide, 1, channels)),
        (MAX_TAPS, floats(wide, MAX_TAPS + 1, wide)),
    ):
        features = floats(64, weight.shape[-1])
        yield limit, lw.pack_weight, weight
        yield limit, lw.sparse_conv, features, weight, m
        yield limit, lw.sparse_conv_backward, floats(64, len(weight)), features, weight, m
    yield MAX_CHANNELS, lw.sparse_max_pool, floats(64, channels), m
    yield MAX_CHANNELS, lw.sparse_max_pool_backward, floats(64, channels), floats(64, channels), m
    yield MAX_TAPS, lw.conv_map, ints(many, 4), [99] * 3, 33
    yield MAX_TAPS, lw.subm_conv_grad_im2col, ints(many), ints(many), floats(many, 8), 33

    for words, grid in ((MAX_ROWS, [rows, 1, 1]), ("64.bit", [many] * 3), ("from 1 to 4 sizes", ints(1 << 40))):
        yield words, lw.conv_map, ints(many, 4), grid, 1
        yield words, lw.to_dense, floats(many, 8), ints(many, 4), grid, 1
    yield MAX_ROWS, lw.to_dense_backward, floats(1, 8, rows), ints(many, 2)
    for words, voxel_size in ((MAX_ROWS, (1e-9, 1, 1)), ("64.bit", (1e-8,) * 3)):
        yield words, lw.dynamic_voxelize, floats(many, 4), voxel_size, box
        yield words, lw.voxelize, floats(many, 4), voxel_size, box, 5, many


def call_past_each_limit():
    def of(dtype):
        return lambda *shape: np.broadcast_to(np.zeros((), dtype), shape)

    # All of these arrays need a copy, and the second pair a conversion too.
    for floats, ints in (("f4", "i4"), (np.dtype("f2").newbyteorder(), "u1")):
        for words, function, *arguments in calls_past_a_limit(of(floats), of(ints)):
            with capped(8):
                try:
                    function(*arguments)
                except ValueError as error:
                    assert re.search(str(words), str(error)), error
                else:
                    raise AssertionError(f"{function.__name__} went past {words}")


def test_a_call_past_a_limit_is_refused_before_any_copy():
    in_a_new_process(call_past_each_limit)


def voxelize_into_few_voxels():
    points = np.random.default_rng(0).random((100_000, 4), np.float32)
    lw.set_num_threads(1)
    with capped(64):
        voxels, _, counts = lw.voxelize(points, [0.25] * 3, [0] * 3 + [999] * 3, 16384, 10**6)
    assert (voxels.shape, counts.sum()) == ((64, 16384, 4), len(points))


def test_voxelize_takes_room_for_the_voxels_that_there_are():
    in_a_new_process(voxelize_into_few_voxels)
