"""However an array is laid out, the result has the same bits."""

import tracemalloc

import numpy as np
import pytest
from numpy_cases import CASES, OPERATORS, assert_same, make
from numpy_layouts import LAYOUTS, read_only

import lanewise as lw

WITH_OUT = [name for name in CASES if make(name, 0).takes_out]


@pytest.fixture(params=CASES)
def case(request):
    return make(request.param)


def test_any_layout(case):
    expected = case.run()
    for layout in [*LAYOUTS, read_only]:
        changed = {name: layout(array) for name, array in case.arrays().items()}
        assert_same(case.run(**changed), expected)
        for name, array in changed.items():
            assert_same(case.run(**{name: array}), expected)
            np.testing.assert_array_equal(array, case.arguments[name])


def test_broadcast_arrays(case):
    for name, array in case.arrays("f").items():
        for part in (array[:1], array[..., :1], array.flat[0]):
            view = np.broadcast_to(part, array.shape)
            assert_same(case.run(**{name: view}), case.run(**{name: view.copy()}))


def test_any_index_type(case):
    for name, array in case.arrays("i").items():
        assert_same(case.run(**{name: array.tolist()}), case.run())
        for dtype in ("i1", "u1", "i2", "u2", "u4", "i8", "u8", ">i8"):
            if (array.astype(dtype) == array).all():
                assert_same(case.run(**{name: array.astype(dtype)}), case.run())


@pytest.mark.parametrize("layout", [np.copy, *LAYOUTS])
@pytest.mark.parametrize("name", WITH_OUT)
def test_out(name, layout):
    case = make(name)
    expected = case.run()[0]
    out = layout(np.full_like(expected, 77))
    assert case.run(out=out)[0] is out
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("name", WITH_OUT)
def test_wrong_out(name):
    case = make(name)
    right = case.run()[0]
    for error, out in [
        (ValueError, right[1:]),
        (ValueError, right[None]),
        (ValueError, read_only(right)),
        (TypeError, right.astype(np.float64)),
        (TypeError, right.tolist()),
    ]:
        with pytest.raises(error, match=": out "):
            case.run(out=out)


@pytest.mark.parametrize("layout", [np.copy, *LAYOUTS])
@pytest.mark.parametrize("name", [name for name in CASES if OPERATORS[name].in_place in make(name).arrays()])
def test_in_place(name, layout):
    case, argument = make(name), OPERATORS[name].in_place
    array = layout(case.arguments[argument].copy())
    case.run(**{argument: array}, out=array)
    np.testing.assert_array_equal(array, case.run()[0])


def test_contiguous_arrays_and_row_slices_are_not_copied():
    rows = 50_000
    table, rows_in_order = np.ones((rows, 40), np.float32), np.arange(rows)
    sites = np.stack([0 * rows_in_order, rows_in_order], 1)
    m, weight = lw.conv_map(sites, [rows], 1, subm=True), np.ones((32, 1, 32), np.float32)
    x, y, out = table[:, 0].copy(), table[0, :32], np.empty((rows, 32), np.float32)
    cells = np.empty((rows, 3), np.int32)
    location, weights = np.ones((1, rows, 1, 1, 2), np.float32), np.ones((1, rows, 1, 1, 1, 1), np.float32)
    calls = [
        lambda a: lw.ger(x, y, a, out=out),
        lambda a: lw.graph_softmax(a, rows_in_order, out=out),
        lambda a: lw.reduce_groups(a, rows_in_order, rows_in_order, out=out),
        lambda a: lw.subm_conv_grad_im2col(rows_in_order, rows_in_order, a, 1, out=out[:, None]),
        lambda a: lw.sparse_conv(a, weight, m, out=out),
        lambda a: lw.sparse_max_pool(a, m, out=out),
        lambda a: lw.to_dense(a, sites, [rows], 1, channels_first=False, out=out[None]),
        lambda a: lw.dynamic_voxelize(a, (1, 1, 1), (0, 0, 0, 2, 2, 2), out=cells),
    ]
    aggregation = lambda a: lw.deformable_aggregation(a[None], [[[5, 5]]], [[0]], location, weights, out=out[None])  # noqa: E731
    for array, functions in ((table[:, :32].copy(), [*calls, aggregation]), (table[:, 4:36], calls)):
        for call in functions:
            call(array)  # grows the workspace, which the next call must reuse
            tracemalloc.start()
            call(array)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < rows
