"""Bad input raises an exception that names the argument, and never crashes."""

import numpy as np
import pytest
from numpy_cases import CASES, assert_same, make

import lanewise as lw

ONES = np.ones((2, 2), np.float32)
BOX = (0, 0, 0, 1, 1, 1)


@pytest.mark.parametrize("name", CASES)
def test_wrong_types_ranks_and_indices(name):
    case = make(name)
    for argument, array in case.arrays().items():
        advice = "must hold integers" if array.dtype.kind == "i" else rf"{argument}\.astype\(np\.{array.dtype}\)"
        with pytest.raises(TypeError, match=f"{argument} is float64.*{advice}"):
            case.run(**{argument: array.astype(np.float64)})
        with pytest.raises(ValueError, match=argument):
            case.run(**{argument: array.flat[0]})
    for argument, array in case.outside():
        with pytest.raises(ValueError, match=argument):
            case.run(**{argument: array})
    if "float16" not in case.operator.dtypes:
        with pytest.raises(TypeError, match="is float16"):
            make(name, dtype="float16").run()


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
        ("^reduce_groups: argsort", lambda: lw.reduce_groups(ONES, [0], [1, 1])),
        ("reduce is 'min'", lambda: lw.dynamic_scatter(ONES, [[0], [0]], "min")),
        ("needs compare_mask", lambda: lw.reduce_groups_backward(ONES, [0, 1], [0, 1])),
        ("coors.*4294967297", lambda: lw.group_points([[2**32 + 1]])),
        ("valid_indices", lambda: lw.subm_conv_grad_im2col([0], [54], ONES, 3)),
        ("indices.*4294967297", lambda: lw.conv_map([[0, 2**32 + 1]], [4], 3)),
        ("axis 0", lambda: lw.conv_out_shape((2, 188, 188), (3, 1, 1), stride=(2, 1, 1))),
        ("kernel_size", lambda: lw.sparse_conv(ONES, ONES[:, None], lw.conv_map([[0, 0], [0, 1]], [4], 3))),
        ("indices", lambda: lw.to_dense(ONES, [[0, 0], [1, 0]], [4], 1)),
        ("voxel_size", lambda: lw.voxel_grid_shape((0, 1, 1), BOX)),
        ("^voxelize: voxel_size", lambda: lw.voxelize(np.ones((1, 3), "f4"), (0, 1, 1), BOX, 1, 1)),
        ("points has 2 columns", lambda: lw.dynamic_voxelize(ONES, (1, 1, 1), BOX)),
        ("kernel_size is \\(\\), but must list", lambda: lw.subm_conv_grad_im2col([0], [0], ONES, ())),
        ("spatial_shape is 4, but must list", lambda: lw.conv_out_shape(4, 3)),
        ("n is 0", lambda: lw.set_num_threads(0)),
        ("name is 'sse'", lambda: lw.set_isa("sse")),
    ],
)
def test_value_errors(message, call):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("channels", [0, 999])
def test_a_result_that_no_memory_could_hold(channels):
    with pytest.raises(MemoryError, match=rf"no room for a result of shape \[2, {channels}, 2147483647,"):
        lw.to_dense(np.ones((0, channels), np.float32), np.ones((0, 3), int), [2**31 - 1] * 2, 2)


def test_mixed_float_types():
    with pytest.raises(TypeError, match="y is float16, but x is float32"):
        lw.ger(ONES[0], ONES[0].astype(np.float16))
    with pytest.raises(TypeError, match=r"y is float64; convert it with y\.astype\(np\.float16\)"):
        lw.ger(ONES[0].astype(np.float16), [1.0])


def test_a_refused_call_leaves_out_untouched():
    out = ONES.copy()
    with pytest.raises(ValueError, match="index"):
        lw.graph_softmax(ONES, [0, -1], out=out)
    assert (out == 1).all()


@pytest.mark.parametrize("name", CASES)
def test_masked_elements_are_refused(name):
    case = make(name)
    for argument, array in case.arrays().items():
        assert_same(case.run(**{argument: np.ma.masked_array(array, False)}), case.run())
        masked = np.ma.masked_array(array, np.arange(array.size) == 0)
        for value in masked, list(masked), [[masked]]:
            with pytest.raises(ValueError, match=f"{argument} has masked elements"):
                case.run(**{argument: value})


def test_scatter_names_its_size():
    with pytest.raises(ValueError, match=r"scatter: index\[1\] is 2, but size is 2"):
        lw.scatter(np.ones(2, np.float32), [0, 2], size=2)
