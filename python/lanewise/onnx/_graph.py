"""A graph under construction, for the rewrites that run without PyTorch."""

import itertools
from collections import Counter
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from .._arrays import Array

DOMAIN = "ai.lanewise"
# Where each convolution's scale, bias and residual begin among its inputs.
_EPILOGUE = {"SparseConv": 3, "PaletteConv": 5}


class Builder:
    """Writes the nodes that take the place of those of `source`. A result's name is new unless `out` gives it."""

    def __init__(self, source: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = {tensor.name: tensor for tensor in source.initializer}
        self._taken = {name for node in source.node for name in (*node.input, *node.output)} | set(self.constants)
        self._taken.update(item.name for item in source.input)
        self._numbers = itertools.count()

    def name(self, stem: str) -> str:
        return next(name for number in self._numbers if (name := f"{stem}.{number}") not in self._taken)

    def array(self, name: str) -> Array | None:
        return numpy_helper.to_array(self.constants[name]) if name in self.constants else None

    def _input(self, value: str | ArrayLike) -> str:
        if isinstance(value, str):
            return value
        name = self.name("constant")
        self.constants[name] = numpy_helper.from_array(
            np.asarray(value, np.int64 if isinstance(value, list) else None), name
        )
        return name

    def several(self, op: str, inputs: tuple[Any, ...], outputs: list[str], **attributes: Any) -> list[str]:
        """An input is a name or a constant. An operator that ONNX lacks is ours."""
        domain = "" if onnx.defs.has(op) else DOMAIN
        names = [self._input(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, outputs, self.name(op), domain=domain, **attributes))
        return outputs

    def add(self, op: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        return self.several(op, inputs, [out or self.name("value")], **attributes)[0]

    def _fuse_epilogues(self, outputs: list[str]) -> None:
        """A convolution takes over the Add and the Relu after it. Rows are never broadcast here."""
        readers = Counter([*outputs, *(name for node in self.nodes for name in node.input)])
        open_convs: dict[str, onnx.NodeProto] = {}
        kept: list[onnx.NodeProto] = []
        for node in self.nodes:
            for name in node.input if node.op_type in ("Add", "Relu") else ():
                conv = open_convs.get(name)
                if conv is None or readers[name] > 1:
                    continue
                if node.op_type == "Relu":
                    conv.attribute.append(helper.make_attribute("relu", 1))
                elif len(conv.input) == _EPILOGUE[conv.op_type] + 2:
                    conv.input.extend(other for other in node.input if other != name)
                else:
                    continue
                # It moves down to here, where the residual is known.
                kept.remove(conv)
                conv.output[0], node = node.output[0], conv
                break
            if node.op_type in _EPILOGUE and all(item.name != "relu" for item in node.attribute):
                open_convs[node.output[0]] = node
            kept.append(node)
        self.nodes = kept

    def finish(self, graph: onnx.GraphProto) -> None:
        """Gives `graph` the nodes and constants that its outputs need."""
        needed = {item.name for item in graph.output}
        live = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                live.append(node)
                needed.update(filter(None, node.input))
        self.nodes = live[::-1]
        self._fuse_epilogues([item.name for item in graph.output])
        graph.ClearField("node")
        graph.ClearField("initializer")
        graph.node.extend(self.nodes)
        graph.initializer.extend(tensor for name, tensor in self.constants.items() if name in needed)
        for item in [item for item in graph.value_info if item.name not in needed]:
            graph.value_info.remove(item)
