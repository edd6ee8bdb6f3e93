"""The cases of operator_table.py as graphs, with the results that the NumPy API gives."""

import itertools
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import numpy_cases
from onnx import TensorProto, helper, numpy_helper
from replay import open_session

CONV = "conv,kind=regular,step=fused"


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

    def model(self):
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
        return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()

    def session(self, threads=2):
        return open_session(self.model(), intra_op_num_threads=threads, log_severity_level=4)

    def check(self, session=None):
        numpy_cases.assert_same((session or self.session()).run(None, self.inputs), self.expected.values())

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


class Larger(numpy_cases.Draw):
    """Enough sites and channels for the runtime's threads to share the work."""

    def grid(self):
        return 9, 20, 24

    def size(self, usual, low=0, high=70):
        return usual if usual < 5 else usual + 11


def map_node(indices, subm=False, transposed=False, **geometry):
    if "stride" in geometry:
        geometry["stride"] = np.broadcast_to(geometry["stride"], indices.shape[1] - 1).tolist()
    kind = "submanifold" if subm else "transposed" if transposed else "regular"
    return node("ConvMap", "indices", "map,sites", kind=kind, **geometry)


def graph_of(case, index_types, spell_defaults):
    """Results are named out, out1 and so on. Index arrays take the types in turn."""
    op, names = case.operator.onnx.split()
    inputs, results = case.arrays(), case.run()
    counts = {"size", "num_targets"} & case.arguments.keys() if "ptr" not in inputs else ()
    inputs |= {name: np.array(case.arguments[name], np.int32) for name in counts if case.arguments[name] is not None}
    spell_defaults |= op == "Scatter"
    op = f"Quantized{op}" if case.arguments.get("out_dtype") is np.int8 else op
    if "out_pixels" in inputs:
        inputs["firsts"] = np.zeros(len(results[0]), np.int32)
    index_types = ["i4"] if "pixels" in inputs else index_types
    attributes = {
        name: value
        for name, value in case.arguments.items()
        if name not in [*names.split(","), "return_mask", "return_arg", "return_rows", "out_dtype"]
        and (spell_defaults or value != case.defaults.get(name))
    }
    if "channels_first" in attributes:
        attributes["channels_last"] = not attributes.pop("channels_first")
    names = ",".join("map" if name == "m" else name if name in inputs else "" for name in names.split(","))
    expected = {f"out{number or ''}": result for number, result in enumerate(results)}
    nodes = [node(op, names.rstrip(","), ",".join(expected), **attributes)]
    if "m" in case.arguments:
        nodes.insert(0, map_node(**case.layer))
        inputs["indices"], expected["sites"] = case.layer["indices"], case.arguments["m"].out_indices
    types = itertools.cycle(index_types)
    return Graph(nodes, {k: a.astype(next(types)) if a.dtype == np.int32 else a for k, a in inputs.items()}, expected)


def as_plugin(graph):
    graph.nodes[0].op_type, graph.nodes[0].domain = "DeformableAttentionAggrPlugin", "custom"
    return graph


def with_an_unnamed_mask(graph):
    graph.nodes[0].output.append("")
    return graph


def with_depth_merged(graph):
    out = graph.expected["out"]
    return replace(graph.with_attributes(0, merge_depth=1), expected={"out": out.reshape(len(out), -1, *out.shape[3:])})


# Each graph's case, and a change for what only ONNX has.
GRAPHS = {name: (name, lambda graph: graph) for name in numpy_cases.having("onnx")} | {
    "plugin": ("aggregation,backward=False", as_plugin),
    "unnamed mask": ("scatter,step=reduce,reduce=sum", with_an_unnamed_mask),
    "merged depth": ("dense,channels_first=True,backward=False", with_depth_merged),
    "constant weight": (CONV, lambda graph: graph.freeze("weight")),
}


def case_of(name, rows=300, dtype="float32", seed=0):
    draw = partial(numpy_cases.make, GRAPHS[name][0], dtype=dtype, seed=seed, source=Larger)
    case = draw(rows)
    # A constant is the same for any number of rows.
    return case.given(weight=draw(0).arguments["weight"]) if name == "constant weight" else case


def make(name, rows=300, dtype="float32", index_types=(np.int32,), seed=0):
    """Attributes that have their default are left out in float32, and spelled out in the other types."""
    return GRAPHS[name][1](graph_of(case_of(name, rows, dtype, seed), index_types, dtype != "float32"))
