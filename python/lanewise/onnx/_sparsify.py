"""Moves a graph's dense 2D nodes onto palette images, as `lanewise.torch.sparsify` does a model's layers.

Each result is also written out as a plain map under its old name, which is dropped if no other node reads it.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from .._arrays import Array
from .._palette import has_tiles
from ._graph import Builder

_POINTWISE = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "BatchNormalization")
_WINDOW = {"pads": [0] * 4, "strides": [1, 1], "dilations": [1, 1]}


class _Image(NamedTuple):
    rows: str  # [R, C]
    pixels: str  # [B, H, W]


def _options(node: onnx.NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


class _Rewrite:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = Builder(graph)
        self.images: dict[str, _Image] = {}
        self.maps: dict[Any, list[str]] = {}
        self.shapes: dict[str, list[int]] = {}
        for item in *graph.input, *graph.value_info, *graph.output:
            shape = [axis.dim_value for axis in item.type.tensor_type.shape.dim]
            if len(shape) == 4 and all(shape) and item.type.tensor_type.elem_type == TensorProto.FLOAT:
                self.shapes[item.name] = shape
        self.outputs = {item.name for item in graph.output}
        self.readers = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)

    def _image(self, name: str) -> _Image:
        """Of a plain map: row 0 for all its empty pixels, and a row for each of the others."""
        if name not in self.images:
            add, (batch, channels, height, width) = self.graph.add, self.shapes[name]
            columns = add("Reshape", add("Transpose", name, perm=[1, 0, 2, 3]), [channels, -1])
            sums = add("MatMul", np.ones((1, channels), np.float32), add("Abs", columns))
            used = add("Cast", add("Reshape", sums, [-1]), to=TensorProto.BOOL)
            rows = add("Transpose", add("Gather", columns, add("Reshape", add("NonZero", used), [-1]), axis=1))
            ones = add("Cast", used, to=TensorProto.INT32)
            pixels = add("Reshape", add("Mul", add("CumSum", ones, np.int32(0)), ones), [batch, height, width])
            self.images[name] = _Image(self._after_zeros(rows, channels), pixels)
        return self.images[name]

    def _after_zeros(self, rows: str, channels: int) -> str:
        return self.graph.add("Concat", np.zeros((1, channels), np.float32), rows, axis=0)

    def _map(self, pixels: str, **window: Any) -> list[str]:
        key = pixels, str(window)
        if key not in self.maps:
            outputs = [self.graph.name("pixels"), self.graph.name("firsts")]
            self.maps[key] = self.graph.several("PaletteMap", (pixels,), outputs, **window)
        return self.maps[key]

    def _fold_norm(self, name: str, bias: Array) -> tuple[str, Array, Array]:
        """The name of a convolution's result, its scale and its bias, with a batch norm that alone reads it."""
        readers = [] if name in self.outputs else self.readers[name]
        if [(node.op_type, len(node.output)) for node in readers] == [("BatchNormalization", 1)]:
            terms: list[Any] = [self.graph.array(term) for term in readers[0].input[1:]]
            if all(term is not None for term in terms):
                gain, shift, mean, variance = terms
                scale = gain / np.sqrt(variance + np.float32(_options(readers[0]).get("epsilon", 1e-5)))
                return readers[0].output[0], scale, (bias - mean) * scale + shift
        return name, np.ones_like(bias), bias

    def _convolve(self, image: _Image, weight: Array, scale: Array, bias: Array, **window: Any) -> _Image:
        pixels, firsts = self._map(image.pixels, kernel_size=weight.shape[1:3], **window)
        winograd = bool(window) and has_tiles(weight.shape, window["stride"], window["dilation"])
        inputs = image.rows, weight, image.pixels, pixels, firsts, scale, bias
        return _Image(self.graph.add("PaletteConv", *inputs, winograd=int(winograd), **window), pixels)

    def _layer(self, node: onnx.NodeProto) -> tuple[str, _Image] | None:
        options, add, name = _options(node), self.graph.add, node.output[0]
        shape, weight = self.shapes[name], self.graph.array(node.input[1])
        bias = self.graph.array(node.input[2]) if any(node.input[2:]) else np.zeros(shape[1], np.float32)
        pads, stride, dilation = (options.get(key, usual) for key, usual in _WINDOW.items())
        is_plain = options.get("group", 1) == 1 and options.get("auto_pad", b"NOTSET") == b"NOTSET"
        if weight is None or bias is None or not is_plain or pads[:2] != pads[2:]:
            return None
        name, scale, bias = self._fold_norm(name, bias)
        if node.op_type == "Conv":
            window = {"stride": stride, "padding": pads[:2], "dilation": dilation}
            return name, self._convolve(self._image(node.input[0]), weight.transpose(0, 2, 3, 1), scale, bias, **window)

        # Where windows do not overlap, a row becomes one row for each tap.
        (channels, _, tall, wide), (batch, _, height, width) = weight.shape, self.shapes[node.input[0]]
        if (stride, dilation, shape[2:]) != ([tall, wide], [1, 1], [height * tall, width * wide]) or any(pads):
            return None
        weight, taps = weight.transpose(2, 3, 1, 0).reshape(-1, 1, 1, channels), tall * wide
        rows, pixels = self._convolve(self._image(node.input[0]), weight, np.tile(scale, taps), np.tile(bias, taps))
        firsts = add("Mul", add("Reshape", pixels, [batch, height, 1, width, 1]), np.int32(taps))
        pixels = add("Add", firsts, np.arange(taps, dtype=np.int32).reshape(tall, 1, wide))
        return name, _Image(add("Reshape", rows, [-1, shape[1]]), add("Reshape", pixels, [batch, *shape[2:]]))

    def _join(self, node: onnx.NodeProto) -> tuple[list[str], str]:
        """Each input's rows, for pixels that tell apart all that any of them do."""
        add, images = self.graph.add, [self.images[name] for name in node.input]
        if len({image.pixels for image in images}) == 1:
            return [image.rows for image in images], images[0].pixels
        flat = [add("Reshape", image.pixels, [-1]) for image in images]
        stack = add("Reshape", add("Concat", *flat, axis=0), [1, len(flat), -1])
        joint, firsts = self._map(stack, kernel_size=[len(flat), 1])
        rows = [
            add("Gather", image.rows, add("Gather", each, firsts)) for image, each in zip(images, flat, strict=True)
        ]
        batch, _, height, width = self.shapes[node.output[0]]
        return rows, add("Reshape", joint, [batch, height, width])

    def _pad(self, node: onnx.NodeProto) -> _Image | None:
        add, pads = self.graph.add, self.graph.array(node.input[1])
        value = self.graph.array(node.input[2]) if any(node.input[2:]) else 0
        is_zeros = _options(node).get("mode", b"constant") == b"constant" and value is not None and value == 0
        if not is_zeros or any(node.input[3:]) or pads is None or pads.reshape(2, 4)[:, :2].any():
            return None
        rows, pixels = self.images[node.input[0]]
        pixels = add("Pad", add("Add", pixels, np.int32(1)), pads.reshape(2, 4)[:, 1:].flatten())
        return _Image(self._after_zeros(rows, self.shapes[node.input[0]][1]), pixels)

    def _follow(self, node: onnx.NodeProto) -> _Image | None:
        """What a node that is no layer makes of an image."""
        op, options, shape = node.op_type, _options(node), self.shapes[node.output[0]]
        if op in _POINTWISE:
            rows, pixels = self.images[node.input[0]]
            return _Image(self.graph.add(op, rows, *node.input[1:], **options), pixels)
        if op == "Pad":
            return self._pad(node)
        if not all(name in self.images for name in node.input):
            return None
        is_sum = op == "Add" and all(self.shapes[name] == shape for name in node.input)
        if is_sum or (op == "Concat" and options["axis"] in (1, -3)):
            parts, pixels = self._join(node)
            return _Image(self.graph.add(op, *parts, **options | ({} if is_sum else {"axis": 1})), pixels)
        return None

    def rewrite(self, node: onnx.NodeProto) -> None:
        name, image = node.output[0], None
        if name in self.images:
            return  # a norm that was folded
        if len(node.output) == 1 and name in self.shapes and node.input and node.input[0] in self.shapes:
            if node.op_type in ("Conv", "ConvTranspose"):
                name, image = self._layer(node) or (name, None)
            elif node.input[0] in self.images:
                image = self._follow(node)
        if image is None:
            self.graph.nodes.append(node)
        else:
            self.images[name] = image
            self.graph.add("Transpose", self.graph.add("Gather", *image), out=name, perm=[0, 3, 1, 2])


def sparsify(graph: onnx.GraphProto) -> None:
    """`graph` has its shapes inferred."""
    state = _Rewrite(graph)
    for node in graph.node:
        state.rewrite(node)
    state.graph.finish(graph)
