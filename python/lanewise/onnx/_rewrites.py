"""Changes that fit a translated graph to ONNX Runtime."""

import onnx_ir as ir

from ._graph import DOMAIN

_MAP_INPUT = {"SparseConv": 2, "QuantizedSparseConv": 2, "SparseMaxPool": 1}
# Standard operators that the runtime has for every element type.
_ANY_TYPE = ("Cast", "CastLike", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")


def nodes_of(graph: ir.Graph, *op_types: str) -> list[ir.Node]:
    """The graph's own nodes of these lanewise operators, without those of its branches."""
    return [node for node in graph if node.domain == DOMAIN and node.op_type in op_types]


def only_user(graph: ir.Graph, value: ir.Value) -> ir.Node | None:
    """The standard operator in `graph` that reads `value`, if nothing else does."""
    if len(value.uses()) != 1 or value.is_graph_output():
        return None
    user = value.consumers()[0]
    return user if user.graph is graph and not user.domain else None


def take_over(graph: ir.Graph, value: ir.Value, user: ir.Node) -> None:
    """Removes `user`, whose result `value` now holds."""
    value.name = user.outputs[0].name
    user.outputs[0].replace_all_uses_with(value, replace_graph_outputs=True)
    graph.remove(user, safe=True)


def merge_depth(graph: ir.Graph) -> None:
    """A bird's-eye map is `dense().flatten(1, 2)`, and ONNX Runtime copies a Reshape that gives a graph's output."""
    for dense in nodes_of(graph, "ToDense"):
        out = dense.outputs[0]
        user = only_user(graph, out)
        if user is None or user.op_type != "Reshape" or dense.attributes.get_int("channels_last"):
            continue
        if out.shape is not None and out.shape.is_static():
            batch, channels, depth, *rest = out.shape.numpy()
            if user.outputs[0].shape == ir.Shape([batch, channels * depth, *rest]):
                dense.attributes["merge_depth"] = ir.AttrInt64("merge_depth", 1)
                out.shape = user.outputs[0].shape
                take_over(graph, out, user)


def drop_masks(graph: ir.Graph) -> None:
    """The library computes a scatter's mask or arg, or points' rows, for any node that has the output, used or not."""
    for node in graph.all_nodes():
        if node.domain == DOMAIN and node.op_type in ("DynamicScatter", "Scatter", "Voxelize"):
            mask = node.outputs[-1]
            if not mask.uses() and not mask.is_graph_output():
                node.resize_outputs(len(node.outputs) - 1)


def declare_maps(graph: ir.Graph) -> None:
    """PyTorch's tensor for a kernel map is not ONNX's, which is bytes of unknown length that a file may not hold."""
    for node in graph.all_nodes():
        if (node.domain, node.op_type) == (DOMAIN, "ConvMap"):
            node.outputs[0].type, node.outputs[0].shape = ir.TensorType(ir.DataType.UINT8), ir.Shape([None])
        elif node.domain == DOMAIN and node.op_type in _MAP_INPUT:
            kernel_map = node.inputs[_MAP_INPUT[node.op_type]]
            source = None if kernel_map is None else kernel_map.producer()
            if source is None or source.op_type != "ConvMap":
                raise ValueError(
                    "export: a layer reads a kernel map that was built before the model was called, but a file cannot "
                    "hold one. Build the SparseConvTensor, and run the layer with that indice_key, inside forward"
                )


def widen_bfloat16(graph: ir.Graph) -> None:
    """ONNX Runtime has no bfloat16 arithmetic on the CPU, so standard operators compute in float, as PyTorch's do."""
    narrow, wide = ir.DataType.BFLOAT16, ir.DataType.FLOAT

    def cast(value: ir.Value, dtype: ir.DataType, name: str) -> ir.Node:
        result = ir.val(name, dtype, value.shape)
        return ir.node("Cast", [value], {"to": int(dtype)}, outputs=[result])

    for number, node in enumerate(list(graph)):
        inputs = {place: value for place, value in enumerate(node.inputs) if value and value.dtype == narrow}
        if node.domain or node.op_type in _ANY_TYPE or not inputs:
            continue
        for place, value in inputs.items():
            node.prepend(before := cast(value, wide, f"widened.{number}.{place}"))
            node.replace_input_with(place, before.outputs[0])
        for value in node.outputs:
            if value.dtype == narrow:
                # The cast takes the name, which may be that of a graph's output.
                name, value.name, value.type = str(value.name), f"{value.name}.wide", ir.TensorType(wide)
                after = cast(value, narrow, name)
                value.replace_all_uses_with(after.outputs[0], replace_graph_outputs=True)
                after.replace_input_with(0, value)
                node.append(after)
