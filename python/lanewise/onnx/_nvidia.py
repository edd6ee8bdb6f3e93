"""The nodes of NVIDIA's 3DSparseConvolution, as ours. Theirs hold no indices, so each value's sites are followed."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper

from .._arrays import Array
from .._map import conv_out_shape
from ._graph import Builder

_INT8_STEPS = 127
_WINDOW = {"stride": 1, "padding": 0, "dilation": 1, "output_padding": 0}
# These size the GPU's buffers, choose types between layers, or repeat what the weights and the example showed.
_IGNORED = {"output_bound", "fixed_launch_points", "output_precision", "input0_dynamic_range", "input1_dynamic_range"}
_IGNORED |= {"input_shape", "ndim", "in_channels", "out_channels"}


class _Sites(NamedTuple):
    indices: str
    grid: tuple[int, ...]


class _Rows(NamedTuple):
    sites: _Sites
    channels: int


class _Map(NamedTuple):
    name: str
    kernel: tuple[int, ...]
    before: _Sites
    after: _Sites


class _Attributes:
    """Each is taken once. Those that are left are refused."""

    def __init__(self, node: onnx.NodeProto) -> None:
        self.left = {item.name: item for item in node.attribute if item.name not in _IGNORED}

    def take(self, name: str, kind: str, default: Any = None) -> Any:
        item = self.left.pop(name, None)
        if item is None:
            if default is None:
                raise ValueError(f"the attribute {name} is missing")
            return default
        if item.type != getattr(AttributeProto, kind):
            raise ValueError(f"{name} has type {AttributeProto.AttributeType.Name(item.type)}, but must have {kind}")
        value = helper.get_attribute_value(item)
        return value.decode(errors="replace") if kind == "STRING" else tuple(value) if kind.endswith("S") else value

    def choose(self, name: str, *choices: str | int) -> Any:
        """The first is the default."""
        value = self.take(name, "STRING" if isinstance(choices[0], str) else "INT", choices[0])
        if value not in choices:
            raise ValueError(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}")
        return value

    def expect(self, name: str, sizes: tuple[int, ...]) -> None:
        if (given := self.take(name, "INTS", sizes)) != sizes:
            raise ValueError(f"{name} is {list(given)}, but the layers give {list(sizes)}")


class Translation:
    """`features` and `indices` take the place of an encoder's input. A file with no sparse layer keeps its own."""

    def __init__(self, graph: onnx.GraphProto, opset: int) -> None:
        self.graph, self.opset = Builder(graph), opset
        self.inputs = [item for item in graph.input if item.name not in self.graph.constants]
        self.rows: dict[str, _Rows] = {}
        self.dense: dict[str, tuple[int, ...] | None] = dict.fromkeys(self.graph.constants)
        self._maps: dict[Any, _Map] = {}
        self._rulebooks: dict[str, _Map] = {}
        if first := next((node for node in graph.node if node.op_type == "SparseConvolution"), None):
            self._take_voxels(graph, _Attributes(first).take("input_spatial_shape", "INTS", ()))
        else:
            self.dense.update(dict.fromkeys(item.name for item in self.inputs))

    def _take_voxels(self, graph: onnx.GraphProto, grid: tuple[int, ...]) -> None:
        axes = self.inputs[0].type.tensor_type.shape.dim if len(self.inputs) == 1 else []
        if len(axes) != 2 or axes[1].dim_value < 1:
            raise ValueError("it must have one input, of shape [voxels, channels]")
        names = Counter([*self.graph.constants, *(name for node in graph.node for name in node.output if name)])
        if clash := next((name for name in ("features", "indices") if name in names), None):
            raise ValueError(f"it has a value named {clash!r}, which is the name of a new input")
        names[self.inputs[0].name] += 1
        if repeated := next((name for name, count in names.items() if count > 1), None):
            raise ValueError(f"two values have the name {repeated!r}, as when the exporter meets ReLU(inplace=True)")
        for node in graph.node:
            node.input[:] = ["features" if name == self.inputs[0].name else name for name in node.input]
        self.rows["features"] = _Rows(_Sites("indices", grid), axes[1].dim_value)
        self.inputs = [self.declare("features"), self._declare_indices("indices")]

    def translate(self, node: onnx.NodeProto) -> None:
        for name in node.input:
            if name and name not in self.rows and name not in self.dense:
                raise ValueError(f"no earlier node gives its input {name!r}")
        rules: dict[str, tuple[Callable[..., None], tuple[int, ...]]] = {
            "SparseConvolution": (self._convolve, (2, 3)),
            "ScatterDense": (self._scatter, (1,)),
        }
        if any(name in self.rows for name in node.input):
            rules |= {"Add": (self._add, (2,)), "QuantAdd": (self._add, (2,)), "Relu": (self._relu, (1,))}
        elif any(item.name == "dims" for item in node.attribute):
            rules |= {"Reshape": (self._reshape, (1,)), "Transpose": (self._transpose, (1,))}
        if node.domain not in ("", "ai.onnx"):
            raise ValueError(f"the domain {node.domain!r} is not supported")
        if node.op_type not in rules:
            return self._keep(node)

        rule, counts = rules[node.op_type]
        if len(node.input) not in counts or len(node.output) != 1:
            raise ValueError(f"it has {len(node.input)} inputs and {len(node.output)} outputs")
        attributes = _Attributes(node)
        rule(attributes, node.output[0], *node.input)
        if attributes.left:
            raise ValueError(f"the attribute {next(iter(attributes.left))} is not supported")

    def _keep(self, node: onnx.NodeProto) -> None:
        """A standard node, on the dense map or on constants."""
        if not onnx.defs.has(str(node.op_type), self.opset):  # a damaged name is bytes
            raise ValueError("this operator is not supported")
        if any(name in self.rows for name in node.input):
            raise ValueError("this operator is not supported on sparse features")
        if any(item.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS) for item in node.attribute):
            raise ValueError("a node that holds a graph is not supported")
        self.graph.nodes.append(node)
        self.dense.update(dict.fromkeys(node.output))

    def _sparse(self, name: str) -> _Rows:
        if name not in self.rows:
            raise ValueError(f"its input {name!r} is dense, but must be sparse")
        return self.rows[name]

    def _constant(self, name: str) -> Array:
        values = self.graph.array(name)
        if values is None or values.dtype != np.float32 or not np.isfinite(values).all():
            raise ValueError(f"{name!r} must be an initializer of finite floats")
        return values

    def _map(self, attributes: _Attributes, sites: _Sites, kernel: tuple[int, ...], inverse: bool) -> _Map:
        window = {name: attributes.take(name, "INTS", (usual,) * len(kernel)) for name, usual in _WINDOW.items()}
        subm, transposed = attributes.choose("subm", 0, 1), attributes.choose("transposed", 0, 1)
        rulebook = attributes.take("rulebook", "STRING", "")
        # spconv 2 reads such a weight as [in, out], whatever its shape says, and CenterPoint's exporter copies it.
        # BEVFusion's writes [out, in], and a file does not name its exporter.
        if set(kernel) == {1} and (subm or set(window["stride"]) == {1}):
            raise ValueError(
                f"kernel_size is {list(kernel)}, and the file does not tell whether such a weight is [in, out] or "
                "[out, in]; export the model with lanewise.onnx.export instead"
            )
        if inverse:
            found = self._rulebooks.get(rulebook)
            if found is None or (found.after, found.kernel) != (sites, kernel):
                raise ValueError(
                    f"it is inverse, but no layer with rulebook {rulebook!r} and its kernel gave its sites"
                )
            return found

        if subm:
            window, transposed = {"dilation": window["dilation"]}, False
        grid = conv_out_shape(sites.grid, kernel, subm=bool(subm), transposed=bool(transposed), **window)
        kind = "submanifold" if subm else "transposed" if transposed else "regular"
        key = sites, kernel, kind, *window.values()
        if key not in self._maps:
            name, indices = self.graph.name("map"), self.graph.name("indices")
            geometry = {"spatial_shape": sites.grid, "kernel_size": kernel, "kind": kind, **window}
            self.graph.several("ConvMap", (sites.indices,), [name, indices], **geometry)
            self._maps[key] = _Map(name, kernel, sites, sites if subm else _Sites(indices, grid))
        if rulebook and self._rulebooks.setdefault(rulebook, self._maps[key]) != self._maps[key]:
            raise ValueError(f"rulebook {rulebook!r} belongs to an earlier layer with other sites or another kernel")
        return self._maps[key]

    def _in_steps(self, attributes: _Attributes, features: str, weight: Array) -> tuple[str, Array, Array]:
        """The features and the weight in the layer's precision, and the scale that undoes it."""
        ranges = np.array(attributes.take("weight_dynamic_ranges", "FLOATS", ()), np.float32)
        step = np.float32(attributes.take("input_dynamic_range", "FLOAT", 0.0) / _INT8_STEPS)
        if attributes.choose("precision", "fp16", "int8") == "fp16":
            return features, weight, np.ones(len(weight), np.float32)
        if not 0 < step < math.inf:
            raise ValueError("precision is 'int8', so input_dynamic_range must be positive and finite")
        if len(ranges) not in (1, len(weight)) or not ((ranges >= 0) & (ranges < math.inf)).all():
            raise ValueError(f"precision is 'int8', so weight_dynamic_ranges must be 1 or {len(weight)} finite ranges")
        steps = np.broadcast_to(ranges / _INT8_STEPS, len(weight))
        narrow = (weight.T / np.where(steps > 0, steps, np.inf)).T.round().clip(-_INT8_STEPS, _INT8_STEPS)
        return self.graph.add("QuantizeLinear", features, step, np.int8(0)), narrow.astype(np.int8), steps * step

    def _convolve(self, attributes: _Attributes, out: str, features: str, weights: str, biases: str = "") -> None:
        (sites, channels), weight = self._sparse(features), self._constant(weights)
        attributes.choose("groups", 1)
        attributes.take("output_shape", "INTS", ())
        if not sites.grid:
            raise ValueError("input_spatial_shape must list the grid's sizes")
        attributes.expect("input_spatial_shape", sites.grid)
        kernel = attributes.take("kernel_size", "INTS")
        if weight.shape[1:] != (*kernel, channels) or not weight.size:
            raise ValueError(f"its weight has shape {list(weight.shape)}, but must end in {[*kernel, channels]}")
        bias = self._constant(biases) if biases else np.zeros(len(weight), np.float32)
        if bias.shape != weight.shape[:1]:
            raise ValueError(f"its bias has shape {list(bias.shape)}, but must have [{len(weight)}]")

        inverse = attributes.choose("inverse", 0, 1)
        found = self._map(attributes, sites, kernel, inverse)
        self.rows[out] = _Rows(found.before if inverse else found.after, len(weight))
        attributes.expect("output_spatial_shape", self.rows[out].sites.grid)
        features, weight, scale = self._in_steps(attributes, features, weight)
        # A file does not hold the slope of a LeakyReLU.
        activation = attributes.choose("activation", "None", "ReLU", "Sigmoid")
        inputs = features, weight, found.name, scale, bias
        sums = self.graph.add("SparseConv", *inputs, out=out if activation == "None" else "", inverse=inverse)
        if activation != "None":
            self.graph.add(activation.capitalize(), sums, out=out)

    def _add(self, attributes: _Attributes, out: str, first: str, second: str) -> None:
        attributes.choose("precision", "fp16", "int8")
        if self._sparse(first) != self._sparse(second):
            raise ValueError("its inputs have different sites or channels")
        self.rows[self.graph.add("Add", first, second, out=out)] = self.rows[first]

    def _relu(self, attributes: _Attributes, out: str, features: str) -> None:
        self.rows[self.graph.add("Relu", features, out=out)] = self.rows[features]

    def _scatter(self, attributes: _Attributes, out: str, features: str) -> None:
        sites, channels = self._sparse(features)
        # In either format, the map's axes are the indices' own.
        attributes.choose("format", "zyx", "xyz")
        attributes.choose("output_layout", "NCHW")
        attributes.take("input_dynamic_range", "FLOAT", 0.0)
        attributes.expect("input_spatial_shape", sites.grid)
        shape = self.dense[out] = attributes.take("output_shape", "INTS")
        if shape[1:] != (channels, *sites.grid) or min(shape) < 1:
            raise ValueError(f"output_shape is {list(shape)}, but must be a batch size and {[channels, *sites.grid]}")
        self.graph.add("ToDense", features, sites.indices, out=out, spatial_shape=sites.grid, batch_size=shape[0])

    def _stand_in(self, name: str) -> Array:
        """An array of that value's shape, which takes no memory."""
        if (shape := self.dense[name]) is None:
            raise ValueError(f"its input {name!r} must come from ScatterDense")
        return np.broadcast_to(np.uint8(0), shape)

    def _reshape(self, attributes: _Attributes, out: str, dense: str) -> None:
        shape = self.dense[out] = self._stand_in(dense).reshape(attributes.take("dims", "INTS")).shape
        self.graph.add("Reshape", dense, list(shape), out=out)

    def _transpose(self, attributes: _Attributes, out: str, dense: str) -> None:
        axes = attributes.take("dims", "INTS")
        self.dense[out] = self._stand_in(dense).transpose(axes).shape
        self.graph.add("Transpose", dense, out=out, perm=[axis % len(axes) for axis in axes])

    def declare(self, name: str) -> onnx.ValueInfoProto:
        shape = [None, self.rows[name].channels] if name in self.rows else self.dense.get(name)
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def _declare_indices(self, name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.INT32, [None, 1 + len(self.rows["features"].sites.grid)])

    def outputs(self, given: Iterable[onnx.ValueInfoProto]) -> list[onnx.ValueInfoProto]:
        """Rows on other sites than the input's come with their indices."""
        outputs = []
        for item in given:
            rows = self.rows.get(item.name)
            if not rows and item.name not in self.dense:
                raise ValueError(f"no node gives its output {item.name!r}")
            outputs.append(self.declare(item.name) if rows or self.dense[item.name] else item)
            if rows and rows.sites.indices != "indices":
                indices = self.graph.add("Identity", rows.sites.indices, out=f"{item.name}_indices")
                outputs.append(self._declare_indices(indices))
        if not outputs:
            raise ValueError("it has no output")
        return outputs
