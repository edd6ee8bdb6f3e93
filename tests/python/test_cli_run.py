"""`lanewise run`."""

import os
import resource

import numpy as np
import pytest
from command import lanewise, refusal, report, saved
from numpy_cases import CASES, assert_same, make

from lanewise.cli._files import Source

X = np.array([1, 2], np.float32)


@pytest.mark.parametrize("suffix", ["npy", "bin"])
@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("ger", "softmax", "scatter", "agg", "im2col", "dense", "vox"))]
)
def test_it_writes_what_python_returns(tmp_path, name, suffix):
    case = make(name)
    if case.function.__name__ == "reduce_groups":
        case.arguments.setdefault("return_mask", False)
    words = saved(tmp_path, **case.arguments)
    written = report("run", case.function.__name__, *words, "--out", tmp_path / "a/b", "--format", suffix)["results"]
    assert_same([Source.parse(result["file"]).load() for result in written], case.run())


def test_a_convolution_builds_its_map(tmp_path):
    words = saved(
        tmp_path,
        features=np.array([[1], [10]], np.float32),
        weight=np.array([1, 2, 3], np.float32).reshape(1, 1, 1, 3, 1),
        indices=np.array([[0, 0, 0, 0], [0, 0, 0, 1]]),
        spatial_shape=(4, 4, 4),
        subm="true",
    )
    assert "out.npy" in lanewise("run", "sparse_conv", *words, "--out", tmp_path).stdout
    assert np.load(tmp_path / "out.npy").tolist() == [[32], [21]]

    report("run", "conv_map", *words[2:], "--set", "kernel_size=1,1,3", "--out", tmp_path)
    assert np.load(tmp_path / "valid_indices.npy").tolist() == [1, 2, 3, 4]


def test_the_npus_names(tmp_path):
    feats = np.array([[7], [7], [1]], np.float32)
    words = saved(tmp_path, feats=feats, prefix_sum_point_per_voxel=np.array([0]), argsort_coor=np.arange(3))
    report("run", "DynamicScatter", *words, "--out", tmp_path)
    assert np.load(tmp_path / "voxel_feats.npy").tolist() == [[7]]
    assert np.load(tmp_path / "compare_mask.npy").tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("link", [os.rename, os.link, os.symlink])
def test_an_input_is_never_overwritten(tmp_path, link):
    source, output = tmp_path / "x.npy", tmp_path / "out.npy"
    np.save(source, X)
    link(source, output)
    source = source if source.exists() else output
    assert "would overwrite" in refusal("run", "ger", f"x={source}", f"y={source}", "--out", tmp_path)
    assert np.load(source).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("op", "arguments", "more", "cause"),
    [
        ("gerv2", {}, [], "no operator 'gerv2'. Try"),
        ("set_isa", {}, [], "no operator"),
        ("ger", {"x": X}, [], "ger needs y"),
        ("ger", {"x": X, "y": X, "out": X}, [], "no argument 'out'. It takes x, y, a, alpha"),
        ("ger", {"x": X, "y": X}, ["--set", "x=1"], "x is given twice"),
        ("ger", {"x": X}, ["y.npy"], "must be NAME=FILE"),
        ("ger", {"x": X, "y": X, "alpha": "big"}, [], "alpha is 'big'"),
        ("ger", {"x": X.astype(float), "y": X}, [], "x is float64"),
        ("graph_softmax", {"src": X, "index": np.array([0, -1])}, [], "index[1]"),
        ("DynamicScatter", {"reduce": X}, [], "--set reduce=VALUE"),
        ("sparse_conv", {"relu": "no"}, [], "--set relu=true"),
    ],
)
def test_bad_calls_write_nothing(tmp_path, op, arguments, more, cause):
    assert cause in refusal("run", op, *saved(tmp_path, **arguments), *more, "--out", tmp_path / "results")
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("suffix", ["npy", "bin"])
@pytest.mark.parametrize("size", [16, 256])
def test_a_result_that_does_not_fit_the_disk_is_an_error_and_is_removed(tmp_path, size, suffix):
    words = saved(tmp_path, x=np.ones(size, np.float32), y=np.ones(size, np.float32))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * size * size - 1, limits[1]))
    try:
        message = refusal("run", "ger", *words, "--out", tmp_path, "--format", suffix)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"out.{suffix}: File too large" in message
    assert not (tmp_path / f"out.{suffix}").exists()
