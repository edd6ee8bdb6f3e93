"""Long sums of like terms, whose rounding errors all lean one way, stay within the documented bound."""

import numpy as np
import pytest

import lanewise as lw

TERMS = np.float32([0.1, 0.3, 0.7, 1.1, 1 / 3, 0.9, 0.55, 1.7])
COUNTS = [1000, 10**4, 10**6]


@pytest.fixture(autouse=True, params=lw.info()["available_isas"])
def isa(request):
    lw.set_isa(request.param)
    yield
    lw.set_isa(None)


def assert_sum(result, term, count):
    bound = (8 + 2 * count**0.5) * 2**-23
    np.testing.assert_allclose(result.ravel(), np.float64(term) * count, rtol=bound)


@pytest.mark.parametrize("groups", [1, 2])
def test_softmax(groups):
    scores, index = np.full((10**7, 1), TERMS[0]), np.arange(10**7, dtype=np.int32) % groups
    out = lw.graph_softmax(scores, index)
    assert abs(out.sum(dtype=np.float64) / groups - 1) < 1e-6
    assert np.abs(lw.graph_softmax_backward(scores, out, index)).sum() < 1e-6


@pytest.mark.parametrize("count", COUNTS)
def test_aggregation(count):
    def samples(points):
        return [[[1, 1]]], [[0]], np.full((1, 1, points, 1, 2), 0.5, "f"), np.ones((1, 1, points, 1, 1, 1), "f")

    row, wide = TERMS[None, None], np.full((1, 1, count), TERMS[0])
    assert_sum(lw.deformable_aggregation(row, *samples(count)), TERMS, count)
    assert_sum(lw.deformable_aggregation_backward(row, row, *samples(count))[0], TERMS, count)
    assert_sum(lw.deformable_aggregation_backward(np.ones_like(wide), wide, *samples(1))[2], TERMS[0], count)


@pytest.mark.parametrize("count", COUNTS)
def test_scatter_and_the_gradients_of_a_convolution(count):
    rows, sites = np.tile(TERMS, (count, 1)), np.arange(count)[:, None] * [0, 1]
    assert_sum(lw.dynamic_scatter(rows, sites[:, :1], "sum")[0], TERMS, count)
    m = lw.conv_map(sites, [count], 1, subm=True)
    for gradient in lw.sparse_conv_backward(rows, np.ones((count, 1), "f"), np.ones((8, 1, 1), "f"), m)[1:]:
        assert_sum(gradient, TERMS, count)


@pytest.mark.parametrize("channels", [513, 2**16])
def test_a_deep_convolution(channels):
    m, weight = lw.conv_map([[0, 0]], [1], 1, subm=True), np.tile(TERMS[:, None, None], channels)
    assert_sum(lw.sparse_conv(np.ones((1, channels), "f"), weight, m), TERMS, channels)
