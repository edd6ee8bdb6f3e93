"""Small graphs of each operator, with the results that the NumPy API gives."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import lanewise as lw
import lanewise.onnx

GRID, KERNEL = [9, 20, 24], [3, 1, 3]
VOXELS = {"voxel_size": [0.25, 0.5, 1.0], "point_range": [-1.5, -1.0, -2.0, 1.5, 2.0, 2.0]}
GEOMETRIES = {
    "submanifold": {"dilation": [1, 1, 2]},
    "regular": {"stride": [2, 2, 2], "padding": [1, 0, 1]},
    "transposed": {"stride": [2, 1, 2], "padding": [1, 0, 0], "output_padding": [1, 0, 1]},
}


def node(op, inputs, outputs="out", domain="ai.lanewise", **attributes):
    """Names are separated by commas, so that an optional one can be left empty."""
    return helper.make_node(op, inputs.split(","), outputs.split(","), domain=domain, **attributes)


def element_type(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


@dataclass
class Graph:
    nodes: list
    inputs: dict
    expected: dict
    constants: dict = field(default_factory=dict)

    def declared_types(self):
        """ONNX Runtime 1.17 infers no type for a node that leaves out an input before its last."""
        types = {name: element_type(array) for name, array in self.inputs.items()}
        declared = {}
        for each in self.nodes:
            types[each.output[0]] = each.attribute[0].i if each.op_type == "Cast" else types.get(each.input[0])
            if "" in each.input:
                declared[each.output[0]] = helper.make_tensor_value_info(each.output[0], types[each.output[0]], None)
        return declared

    def session(self, threads=2):
        """Inputs have any shape, and the runtime has to infer the outputs' types."""
        declared = self.declared_types()
        graph = helper.make_graph(
            self.nodes,
            "test",
            [helper.make_tensor_value_info(name, element_type(array), None) for name, array in self.inputs.items()],
            [declared.pop(name, helper.make_empty_tensor_value_info(name)) for name in self.expected],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items()],
            value_info=declared.values(),
        )
        versions = [helper.make_opsetid(*pair) for pair in (("", 18), ("ai.lanewise", 1), ("custom", 1))]
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.register_custom_ops_library(str(lanewise.onnx.library_path()))
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def check(self, session=None):
        results = (session or self.session()).run(None, self.inputs)
        for result, wanted in zip(results, self.expected.values(), strict=True):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_array_equal(result, wanted)

    def given(self, **inputs):
        return replace(self, inputs={**self.inputs, **inputs})

    def freeze(self, name):
        return replace(
            self, inputs={k: v for k, v in self.inputs.items() if k != name}, constants={name: self.inputs[name]}
        )

    def with_attributes(self, index, **changes):
        """None removes one."""
        attributes = self.nodes[index].attribute
        kept = [attribute for attribute in attributes if attribute.name not in changes]
        del attributes[:]
        attributes.extend(kept + [helper.make_attribute(k, v) for k, v in changes.items() if v is not None])
        return self

    def in_bfloat16(self):
        """NumPy has no bfloat16, so casts inside the graph stand in for its float16 inputs and outputs."""
        inner = {name: f"{name}_bf16" for name, a in {**self.inputs, **self.expected}.items() if a.dtype == np.float16}
        for each in self.nodes:
            for names in (each.input, each.output):
                names[:] = [inner.get(name, name) for name in names]
        cast = partial(node, "Cast", domain="")
        before = [cast(name, inner[name], to=TensorProto.BFLOAT16) for name in self.inputs if name in inner]
        after = [cast(inner[name], name, to=TensorProto.FLOAT) for name in self.expected if name in inner]
        return replace(self, nodes=before + self.nodes + after)


class Inputs:
    """Values are multiples of 1/16, which every floating type holds exactly."""

    def __init__(self, rows, dtype, index_type, seed):
        self.rows, self.dtype, self.index_type, self.rng = rows, dtype, index_type, np.random.default_rng(seed)

    def values(self, *shape, low=-2, high=2):
        return (self.rng.integers(16 * low, 16 * high, shape) / 16).astype(self.dtype)

    def indices(self, array):
        return np.asarray(array, self.index_type)

    def sites(self):
        return self.indices(self.rng.integers(0, [2, *GRID], (self.rows, 4)))


def ger(draw, plain=False):
    inputs = {"x": draw.values(draw.rows), "y": draw.values(19)}
    if plain:
        return Graph([node("Ger", "x,y")], inputs, {"out": lw.ger(**inputs)})
    inputs["a"] = draw.values(draw.rows, 19)
    return Graph([node("Ger", "x,y,a", alpha=-3.0)], inputs, {"out": lw.ger(**inputs, alpha=-3.0)})


def softmax(draw, heads=(8,), by_ptr=False):
    src, index = draw.values(draw.rows, *heads), draw.rng.integers(0, 7, draw.rows)
    groups = {"ptr": np.searchsorted(np.sort(index), np.arange(8))} if by_ptr else {"index": index}
    inputs = {"src": src, **{name: draw.indices(array) for name, array in groups.items()}}
    nodes = [node("GraphSoftmax", "src,,ptr" if by_ptr else "src,index", num_nodes=7)]
    return Graph(nodes, inputs, {"out": lw.graph_softmax(**inputs)})


def group(draw):
    coors = draw.indices(draw.rng.integers(-1, 4, (draw.rows, 3)))
    expected = dict(zip(("prefix_sum", "argsort", "voxel_coors"), lw.group_points(coors), strict=True))
    return Graph([node("GroupPoints", "coors", ",".join(expected))], {"coors": coors}, expected)


def scatter(draw, outputs="out", **options):
    prefix_sum, argsort, _ = group(draw).expected.values()
    inputs = {"feats": draw.values(draw.rows, 11), "prefix_sum": draw.indices(prefix_sum), "argsort": argsort}
    expected = {"out": lw.reduce_groups(**inputs, **options)}
    if "mask" in outputs:
        expected["mask"] = lw.reduce_groups(**inputs, return_mask=True)[1]
    return Graph([node("DynamicScatter", ",".join(inputs), outputs, **options)], inputs, expected)


def aggregation(draw, op="DeformableAggregation", domain="ai.lanewise", location_type=None):
    inputs = {
        "features": draw.values(2, 40, 12),
        "spatial_shape": np.int32([[[4, 5], [2, 3]], [[3, 4], [1, 2]]]),
        "scale_start_index": draw.indices([[0, 20], [26, 38]]),
        "sampling_location": draw.values(2, draw.rows, 5, 2, 2, low=0, high=1).astype(location_type or draw.dtype),
        "weights": draw.values(2, draw.rows, 5, 2, 2, 3),
    }
    return Graph([node(op, ",".join(inputs), domain=domain)], inputs, {"out": lw.deformable_aggregation(**inputs)})


def im2col(draw):
    offsets, valid = map(draw.indices, lw.conv_map(draw.sites(), GRID, KERNEL, subm=True).pairs())
    inputs = {"outidx_offset": offsets, "valid_indices": valid, "grad_out": draw.values(draw.rows, 6)}
    nodes = [node("SubmConvGradIm2col", ",".join(inputs), kernel_size=KERNEL)]
    return Graph(nodes, inputs, {"out": lw.subm_conv_grad_im2col(**inputs, kernel_size=KERNEL)})


def dynamic_voxelize(draw):
    inputs = {"points": draw.values(draw.rows, 4)}
    return Graph(
        [node("DynamicVoxelize", "points", **VOXELS)], inputs, {"out": lw.dynamic_voxelize(**inputs, **VOXELS)}
    )


def voxelize(draw, **options):
    points, options = draw.values(draw.rows, 5), {**VOXELS, "max_points": 2, "max_voxels": 90, **options}
    expected = dict(zip(("voxels", "coors", "counts"), lw.voxelize(points, **options), strict=True))
    return Graph([node("Voxelize", "points", ",".join(expected), **options)], {"points": points}, expected)


def mapped(draw, kind):
    indices, geometry = (
        draw.sites(),
        {"spatial_shape": GRID, "kernel_size": KERNEL, "batch_size": 2, **GEOMETRIES[kind]},
    )
    m = lw.conv_map(indices, **geometry, subm=kind == "submanifold", transposed=kind == "transposed")
    nodes = [node("ConvMap", "indices", "map,sites", kind=kind, **geometry)]
    return m, Graph(nodes, {"indices": indices}, {"sites": m.out_indices})


def conv(draw, kind="regular", optional=("scale", "bias", "residual"), relu=1, inverse=0):
    weight = draw.values(24, *KERNEL, 16)  # first, so that it is the same for any number of rows
    m, graph = mapped(draw, kind)
    rows_in, rows_out = (m.num_outputs, draw.rows) if inverse else (draw.rows, m.num_outputs)
    scale, bias = draw.values(2, 24).astype(np.float32)
    epilogue = {"scale": scale, "bias": bias, "residual": draw.values(rows_out, 24)}
    inputs = {"features": draw.values(rows_in, 16), "weight": weight}
    inputs.update({name: epilogue[name] for name in optional})
    names = ",".join(["features,weight,map", *(name if name in optional else "" for name in epilogue)]).rstrip(",")
    graph.nodes.append(node("SparseConv", names, relu=relu, inverse=inverse))
    graph.expected["out"] = lw.sparse_conv(**inputs, m=m, relu=bool(relu), inverse=bool(inverse))
    return graph.given(**inputs)


def pool(draw):
    m, graph = mapped(draw, "regular")
    features = draw.values(draw.rows, 9)
    graph.nodes.append(node("SparseMaxPool", "features,map"))
    graph.expected["out"] = lw.sparse_max_pool(features, m)
    return graph.given(features=features)


def dense(draw, **options):
    inputs, grid = (
        {"features": draw.values(draw.rows, 3), "indices": draw.sites()},
        {"spatial_shape": GRID, "batch_size": 2},
    )
    out = lw.to_dense(**inputs, **grid, channels_first="channels_last" not in options)
    if "merge_depth" in options:
        out = out.reshape(2, -1, *GRID[1:])
    return Graph([node("ToDense", "features,indices", **grid, **options)], inputs, {"out": out})


GRAPHS = {
    **{maker.__name__: maker for maker in (ger, softmax, group, scatter, aggregation, im2col)},
    **{maker.__name__: maker for maker in (dynamic_voxelize, voxelize, conv, pool, dense)},
    "ger_plain": partial(ger, plain=True),
    "softmax_vector": partial(softmax, heads=()),
    "softmax_ptr": partial(softmax, heads=(2, 3), by_ptr=True),
    "scatter_mask": partial(scatter, outputs="out,mask"),
    "scatter_sum": partial(scatter, outputs="out,", reduce="sum"),
    "scatter_mean": partial(scatter, reduce="mean"),
    "aggregation_plugin": partial(aggregation, op="DeformableAttentionAggrPlugin", domain="custom"),
    "aggregation_mixed": partial(aggregation, location_type=np.float32),
    "voxelize_mean": partial(voxelize, mean=1),
    "conv_submanifold": partial(conv, kind="submanifold", optional=(), relu=0),
    "conv_transposed": partial(conv, kind="transposed", optional=("bias",)),
    "conv_inverse": partial(conv, optional=("residual",), inverse=1),
    "conv_constant": lambda draw: conv(draw).freeze("weight"),
    "dense_channels_last": partial(dense, channels_last=1),
    "dense_merged": partial(dense, merge_depth=1),
}


def make(name, rows=300, dtype=np.float32, index_type=np.int32, seed=0):
    return GRAPHS[name](Inputs(rows, dtype, index_type, seed))
