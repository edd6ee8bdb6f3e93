"""Each ONNX operator gives the NumPy API's result, bit for bit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from graphs import GRAPHS, Graph, make, node

import lanewise as lw


@pytest.mark.parametrize(("dtype", "index_type"), [(np.float32, np.int32), (np.float16, np.int64)])
@pytest.mark.parametrize("name", GRAPHS)
def test_one_session_takes_any_row_count(name, dtype, index_type):
    session = make(name, 300, dtype, index_type).session()
    for rows in (300, 0, 1, 5000):
        make(name, rows, dtype, index_type).check(session)


@pytest.mark.parametrize("name", sorted(set(GRAPHS) - {"conv_constant"}))
def test_bfloat16(name):
    graph = make(name, dtype=np.float16).in_bfloat16()
    results = graph.session().run(None, graph.inputs)
    for result, wanted in zip(results, make(name).expected.values(), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=2**-8 if wanted.dtype.kind == "f" else 0, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.int16])
def test_integer_ger(dtype):
    make("ger", dtype=dtype).check()


def test_standard_operators_take_the_results():
    graph = make("conv")
    graph.nodes += [node("Neg", "out", "negated", domain=""), node("Add", "sites,sites", "doubled", domain="")]
    replace(graph, expected={"negated": -graph.expected["out"], "doubled": 2 * graph.expected["sites"]}).check()


@pytest.mark.parametrize("grid", [[50], [7, 8], [3, 4, 5, 6]])
def test_layers_share_a_map_of_any_rank(grid):
    rng, kernel = np.random.default_rng(0), [3] * len(grid)
    indices = rng.integers(0, [3, *grid], (40, 1 + len(grid)))
    x, weight = rng.random((40, 4), np.float32), rng.random((4, *kernel, 4), np.float32)
    m = lw.conv_map(indices, grid, kernel, subm=True)
    nodes = [
        node("ConvMap", "indices", "map,sites", spatial_shape=grid, kernel_size=kernel, kind="submanifold"),
        node("SparseConv", "x,weight,map", "y"),
        node("SparseConv", "y,weight,map,,,x"),
    ]
    out = lw.sparse_conv(lw.sparse_conv(x, weight, m), weight, m, residual=x)
    Graph(nodes, {"indices": indices, "x": x}, {"out": out}, {"weight": weight}).check()


def test_a_run_may_replace_an_initializer_that_is_also_an_input():
    graph, other = make("conv"), make("conv", seed=1)
    session = replace(graph, constants={"weight": graph.inputs["weight"]}).session()
    other.check(session)
    graph.freeze("weight").check(session)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["conv", "conv_constant", "softmax", "voxelize"])
def test_concurrent_runs(name, threads):
    graphs = [make(name, rows) for rows in (500, 1000, 3000, 6000)]
    session = graphs[0].session(threads)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda graph: graph.check(session), graphs * 8))
