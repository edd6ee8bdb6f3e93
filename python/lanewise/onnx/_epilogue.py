"""Moves the nodes that follow a sparse convolution into its epilogue, `relu(sums * scale + bias + residual)`.

`SparseSequential` does so for its own modules. A block that calls its layers one by one shows only in the graph.
"""

import numpy as np
import onnx_ir as ir

from .._arrays import Array
from ._rewrites import nodes_of, only_user, take_over

# Places among the inputs of SparseConv.
_SCALE, _BIAS, _RESIDUAL = 3, 4, 5


def _per_channel(value: ir.Value | None, channels: int, default: float) -> Array | None:
    """A float32 constant that is the same for every row, as [channels]. An absent input is `default`."""
    if value is None:
        return np.full(channels, default, np.float32)
    tensor = ir.convenience.get_const_tensor(value)
    if tensor is None or tensor.dtype != ir.DataType.FLOAT:
        return None
    if tuple(tensor.shape) not in ((), (1,), (channels,), (1, channels)):
        return None
    return np.broadcast_to(tensor.numpy().reshape(-1), channels)


def _absorb(graph: ir.Graph, conv: ir.Node, user: ir.Node) -> bool:
    """Makes `conv` compute what `user` makes of its output, if the epilogue has room for that."""
    out = conv.outputs[0]
    if conv.attributes.get_int("relu"):
        return False
    if user.op_type == "Relu":
        conv.attributes["relu"] = ir.AttrInt64("relu", 1)
        return True
    if user.op_type not in ("Add", "Mul") or conv.inputs[_RESIDUAL] is not None:
        return False
    other = user.inputs[1 if user.inputs[0] is out else 0]
    if other is None or out.shape is None or not isinstance(channels := out.shape[1], int):
        return False

    term = _per_channel(other, channels, 0)
    if term is None:
        # Add may broadcast, and the epilogue does not.
        if user.op_type != "Add" or out.shape.has_unknown_dim() or other.shape != out.shape:
            return False
        conv.replace_input_with(_RESIDUAL, other)
        return True

    scale, bias = _per_channel(conv.inputs[_SCALE], channels, 1), _per_channel(conv.inputs[_BIAS], channels, 0)
    if scale is None or bias is None:
        return False
    changes = {_SCALE: scale * term, _BIAS: bias * term} if user.op_type == "Mul" else {_BIAS: bias + term}
    for place, values in changes.items():
        name = f"{user.outputs[0].name}.{'scale' if place == _SCALE else 'bias'}"
        constant = ir.val(name, const_value=ir.tensor(values, name=name))
        graph.register_initializer(constant)
        conv.replace_input_with(place, constant)
    return True


def fuse_epilogues(graph: ir.Graph) -> None:
    for conv in nodes_of(graph, "SparseConv"):
        conv.resize_inputs(_RESIDUAL + 1)
        while (user := only_user(graph, conv.outputs[0])) is not None and _absorb(graph, conv, user):
            take_over(graph, conv.outputs[0], user)
    # A residual may have been computed after the convolution that now reads it.
    graph.sort()
