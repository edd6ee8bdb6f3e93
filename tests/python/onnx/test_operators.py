"""Each ONNX operator gives the NumPy API's result, bit for bit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from graphs import CONV, GRAPHS, Graph, case_of, graph_of, make, node
from numpy_cases import OPERATORS

import lanewise as lw


def taking(dtype):
    return [name for name, (case, _) in GRAPHS.items() if dtype in OPERATORS[case].dtypes]


@pytest.mark.parametrize(
    ("name", "dtype", "index_type"),
    [(name, dtype, index) for dtype, index in (("float32", "i4"), ("float16", "i8")) for name in taking(dtype)],
)
def test_one_session_takes_any_row_count(name, dtype, index_type):
    graphs = [make(name, rows, dtype, [index_type]) for rows in (300, 0, 1, 5000)]
    session = graphs[0].session()
    for graph in graphs:
        graph.check(session)


@pytest.mark.parametrize("name", [name for name in taking("bfloat16") if name != "constant weight"])
def test_bfloat16_and_mixed_index_types(name):
    graph = make(name, dtype="bfloat16", index_types=["i8", "i4"]).in_bfloat16()
    case = case_of(name, dtype="bfloat16")
    widened = case.given(**{name: array.astype(np.float32) for name, array in case.arrays("f").items()})
    expected = GRAPHS[name][1](graph_of(widened, ["i4"], False)).expected.values()
    for result, wanted in zip(graph.session().run(None, graph.inputs), expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=2**-8 if wanted.dtype.kind == "f" else 0, atol=1e-6)


@pytest.mark.parametrize("dtype", ["int32", "int16"])
def test_integer_ger(dtype):
    graph_of(case_of("ger,with_a=True", dtype=dtype).given(alpha=-3.0), ["i4"], False).check()


def test_standard_operators_take_the_results():
    graph = make(CONV)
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
    graph, other = make(CONV), make(CONV, seed=1)
    session = replace(graph, constants={"weight": graph.inputs["weight"]}).session()
    other.check(session)
    graph.freeze("weight").check(session)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", [CONV, "constant weight", "softmax,by=index,backward=False", "voxelize,step=padded"])
def test_concurrent_runs(name, threads):
    graphs = [make(name, rows) for rows in (500, 1000, 3000, 6000)]
    session = graphs[0].session(threads)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda graph: graph.check(session), graphs * 8))


@pytest.mark.parametrize("out_dtype", [np.float32, np.int8])
@pytest.mark.parametrize("name", [CONV, "palette,convolved=True"])
def test_int8(name, out_dtype):
    case = case_of(name)
    arrays = {name: (case.arguments[name] * 40).astype(np.int8) for name in ("features", "weight")}
    arrays |= {"residual": (case.arguments["residual"] * 40).astype(out_dtype), "scale": case.arguments["scale"] / 200}
    graph = graph_of(case.given(**arrays, residual_scale=0.3, out_dtype=out_dtype), ["i4"], False)
    graph.check()
    graph.freeze("weight").check()
