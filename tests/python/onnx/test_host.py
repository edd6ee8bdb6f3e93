"""The library beside others, and within its share of memory."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import Graph, node
from memory import capped

import lanewise as lw
import lanewise.onnx

OTHER = str(Path(os.environ["LANEWISE_BUILD_DIR"]) / "tests/python/libother.so")


@pytest.mark.parametrize("ours_first", [False, True])
def test_another_library_may_have_the_domain_custom(ours_first):
    if not ours_first and onnxruntime.__version__.startswith("1.17."):
        pytest.skip("this runtime's Python package does not share its environment, so the library can't ask it")
    x, options = np.float32([1, 2]), onnxruntime.SessionOptions()
    libraries = [OTHER, lanewise.onnx.library_path()]
    if ours_first:
        options.add_session_config_entry("lanewise.own_domain_only", "1")
        libraries.reverse()
    for library in libraries:
        options.register_custom_ops_library(library)
    graph = Graph([node("Ger", "x,x")], {"x": x}, {"out": np.outer(x, x)})
    graph.check(onnxruntime.InferenceSession(graph.model(), options, providers=["CPUExecutionProvider"]))


def test_registering_writes_no_profile(tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.register_custom_ops_library(lanewise.onnx.library_path())
    assert not list(tmp_path.iterdir())


def test_voxelize_takes_room_for_the_voxels_that_there_are():
    points, grid = np.random.default_rng(0).random((100_000, 4), np.float32), ([0.25] * 3, [0.0] * 3 + [999.0] * 3)
    voxelize = node(
        "Voxelize", "points", "a,b,c", voxel_size=grid[0], point_range=grid[1], max_points=16384, max_voxels=10**6
    )
    graph = Graph([voxelize], {"points": points}, dict(zip("abc", lw.voxelize(points, *grid, 16384, 64), strict=True)))
    session = graph.session(1)
    with capped(1024):
        graph.check(session)
