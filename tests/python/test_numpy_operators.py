"""Every function against plain NumPy."""

import numpy as np
import pytest
from numpy_cases import CASES, assert_close, having, make, typed
from operator_table import KINDS

import lanewise as lw


@pytest.fixture(params=lw.info()["available_isas"])
def isa(request):
    lw.set_isa(request.param)
    yield request.param
    lw.set_isa(None)


@pytest.mark.parametrize(("name", "dtype"), typed(CASES, but=["bfloat16"]))
def test_matches_numpy(name, dtype, isa):
    assert lw.info()["isa"] == isa
    case = make(name, dtype=dtype)
    assert_close(case.run(), case.expected, dtype)


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_empty_and_single_inputs(name, rows):
    case = make(name, rows)
    assert_close(case.run(), case.expected, np.float32)


@pytest.mark.parametrize("name", having("derivative"))
def test_the_tables_gradients_are_the_slopes_of_its_references(name):
    case, normal = make(name), np.random.default_rng(1).standard_normal
    grad = normal(case.main(case.expected).shape)
    gradients = case.gradients(grad)
    assert gradients
    for argument, gradient in gradients.items():
        way = normal(gradient.shape)
        slope = case.slope(lambda moved: case.main(moved.expected), {argument: way})
        assert np.vdot(gradient, way) == pytest.approx(np.vdot(grad, slope), rel=1e-4), argument


@pytest.mark.parametrize("dtype", [np.int32, np.int16])
def test_integer_ger_truncates_alpha_and_wraps(dtype):
    x, y = np.array([1, -2, np.iinfo(dtype).max], dtype), np.array([3, 5], dtype)
    result = lw.ger(x, y, alpha=-2.9)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, np.outer(x, y) * dtype(-2))


def test_softmax_of_large_and_infinite_scores():
    result = lw.graph_softmax(np.float32([1000, 1001, -np.inf, 50, -np.inf]), [1, 1, 2**40, 2**40, 0])
    np.testing.assert_allclose(result, [1 / (1 + np.e), np.e / (1 + np.e), 0, 1, np.nan], rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_conv_out_shape(kind):
    case = make(f"kernel_map,kind={kind}")
    geometry = {name: value for name, value in case.arguments.items() if name not in ("indices", "batch_size")}
    assert lw.conv_out_shape(**geometry) == tuple(case.expected[0])


def test_knn_of_many_and_of_too_few():
    line = np.float32([[x, 0, 0] for x in range(200)])
    assert lw.knn(line, line[:1], 150)[0].tolist() == [list(range(150))]
    assert [each.tolist() for each in lw.knn(line[:2], line[2:3], 3)] == [[[1, 0, -1]], [[1, 4, np.inf]]]


def test_voxel_grid_shape():
    assert lw.voxel_grid_shape((0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1)) == (40, 1600, 1408)


def test_a_map_counts_repeated_sites():
    m = lw.conv_map([[0, 1], [0, 2], [0, 1]], [4], 3, subm=True)
    assert (m.num_inputs, m.num_duplicates, m.kernel_size) == (3, 1, (3,))
