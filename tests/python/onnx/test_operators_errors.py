"""A wrong shape, type, index, attribute or map is an error with our message, and the session goes on working."""

import re
from dataclasses import replace

import numpy as np
import pytest
from graphs import CONV, GRAPHS, make, node

GER, SCATTER, VOXELIZE = "ger,with_a=True", "scatter,step=reduce,reduce=max", "voxelize,step=padded"
SOFTMAX, BY_PTR, AGGREGATION, POOL, DENSE = (
    f"{name},backward=False"
    for name in ("softmax,by=index", "softmax,by=ptr", "aggregation", "pool", "dense,channels_first=True")
)


def refused(message):
    """The runtime's exceptions have no base class of their own."""
    return pytest.raises(Exception, match=re.escape(message))


def shorter(axis):
    return lambda array: np.delete(array, 0, axis)


def filled(value):
    return lambda array: np.full_like(array, value)


@pytest.mark.parametrize(
    ("name", "wrong", "change", "message"),
    [
        (GER, "a", shorter(1), "Ger: a.shape[1] is 29, but y.shape[0] is 30"),
        (SOFTMAX, "index", filled(18), "index[0] is 18, but num_nodes is 18"),
        (SOFTMAX, "src", lambda a: a.reshape(300, *[1] * 7, -1), "src has 9 axes, but may have at most 8"),
        (BY_PTR, "ptr", shorter(0), "ptr has 18 entries, but num_nodes + 1 is 19"),
        (BY_PTR, "ptr", filled(1), "graph_softmax: ptr[0]"),
        ("scatter,step=group", "coors", lambda a: np.tile(a, 3), "group_points: ndim is 6"),
        (SCATTER, "argsort", filled(0), "dynamic_scatter: argsort[1]"),
        (AGGREGATION, "spatial_shape", shorter(2), "spatial_shape.shape[2] is 1, but must be 2"),
        (AGGREGATION, "features", shorter(1), "deformable_aggregation: "),
        ("im2col", "valid_indices", filled(-1), "valid_indices[0] is -1"),
        (VOXELIZE, "points", lambda a: a[:, :2].copy(), "voxelize: channels is 2"),
        (CONV, "indices", filled(99), "conv_map: indices[0"),
        (CONV, "indices", shorter(1), "ConvMap: indices.shape[1] is 3, but must be 4"),
        (CONV, "features", shorter(0), "is 299, but the map has 300"),
        (CONV, "weight", shorter(1), "kernel_size[0] is 2"),
        (CONV, "weight", shorter(2), "weight.shape[2] is 0"),
        (CONV, "weight", lambda a: a.reshape(18, -1), "weight has 2 axes, but must have 3 to 6"),
        (CONV, "bias", shorter(0), "bias.shape[0] is 17, but weight.shape[0] is 18"),
        (CONV, "residual", shorter(0), "SparseConv: residual.shape[0] is"),
        ("constant weight", "features", shorter(1), "weight.shape[4] is 16, but features.shape[1] is 15"),
        (POOL, "features", shorter(0), "is 299, but the map has 300"),
        (DENSE, "indices", filled(2), "to_dense: indices[0"),
    ],
)
def test_wrong_input(name, wrong, change, message):
    graph = make(name)
    session = graph.session()
    with refused(message):
        graph.given(**{wrong: change(graph.inputs[wrong])}).check(session)
    graph.check(session)


@pytest.mark.parametrize("name", GRAPHS)
def test_each_input_is_checked_for_rank_and_type(name):
    graph = make(name)
    session = graph.session()
    for wrong, array in graph.inputs.items():
        other = np.zeros(() if array.ndim else 1, array.dtype)
        with refused(f"{wrong} has {other.ndim} axes"):
            graph.given(**{wrong: other}).check(session)
        with refused(f"{wrong} is double, but must be"):
            graph.given(**{wrong: array.astype(np.float64)}).check()
    graph.check(session)


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        (GER, "y", "y is float16, but must be float like x"),
        (CONV, "scale", "scale is float16, but must be float"),
        (CONV, "weight", "weight is float16, but must be float like features"),
    ],
)
def test_mixed_types(name, wrong, message):
    graph = make(name)
    with refused(message):
        graph.given(**{wrong: graph.inputs[wrong].astype(np.float16)}).check()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (GER, {"alpha": 2}, "Ger: alpha must be a float"),
        (SOFTMAX, {"num_nodes": 7.0}, "num_nodes must be an int"),
        (SCATTER, {"reduce": "min"}, 'reduce must be "max", "sum" or "mean"'),
        (SCATTER, {"reduce": "x" * 100}, "reduce must be"),
        ("index_scatter,reduce=sum,backward=False", {"reduce": "prod"}, '"max", "sum", "mean" or "min"'),
        ("im2col", {"kernel_size": [2**30] * 4}, "the volume of kernel_size is above 32768"),
        (VOXELIZE, {"max_points": None}, "the attribute max_points is missing"),
        (VOXELIZE, {"max_voxels": -1}, "max_voxels is -1, but must be from 0"),
        (VOXELIZE, {"mean": 2}, "mean is 2, but must be from 0 to 1"),
        (VOXELIZE, {"voxel_size": [1.0] * 7}, "voxel_size must be a list of 3 floats"),
        (VOXELIZE, {"voxel_size": [1, 1, 1]}, "voxel_size must be a list of 3 floats"),
        (CONV, {"stride": 2}, "stride must be a list of 1 to 4 ints"),
        (CONV, {"stride": [2, 2]}, "stride has 2 entries, but the grid has 3 axes"),
        (CONV, {"stride": [2, 0, 2]}, "stride holds 0, but must be from 1"),
        (CONV, {"kind": None}, "the attribute kind is missing"),
        ("merged depth", {"channels_last": 1}, "channels_last and merge_depth are both set"),
        (DENSE, {"spatial_shape": [2] * 5}, "spatial_shape must be a list of 1 to 4 ints"),
    ],
)
def test_wrong_attribute(name, changes, message):
    with refused(message):
        make(name).with_attributes(0, **changes).check()


def test_a_wrong_constant_weight_stops_the_session_from_being_made():
    with refused("weight has 2 axes"):
        make(CONV).given(weight=np.zeros((18, 16), np.float32)).freeze("weight").session()


@pytest.mark.parametrize("inputs", ["src", "src,index,index"])
def test_softmax_takes_one_grouping(inputs):
    with refused("give either index or ptr"):
        replace(make(SOFTMAX), nodes=[node("GraphSoftmax", inputs)]).check()


def test_only_max_has_a_mask():
    with refused("compare_mask"):
        make("scatter,step=mask").with_attributes(0, reduce="sum").check()


@pytest.mark.parametrize("name", [CONV, POOL])
def test_only_an_unchanged_map_is_taken(name):
    whole = make(name)
    (real,) = replace(whole, nodes=whole.nodes[:1], expected={"map": None}).session().run(None, whole.inputs)
    layer = replace(whole, nodes=whole.nodes[1:], expected={"out": whole.expected["out"]}).given(map=real)
    session = layer.session()

    maps = [real[:0], real[:5], real[:-8], np.zeros_like(real), np.tile(real, 2)]
    for place in [*range(0, len(real), 61), *range(-80, 0)]:
        maps.append(real.copy())
        maps[-1][place] ^= 0x40
    for wrong in maps:
        with refused("map is not the unchanged output of a ConvMap node"):
            layer.given(map=wrong).check(session)
    layer.check(session)
