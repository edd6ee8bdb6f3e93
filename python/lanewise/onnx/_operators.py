"""The operators of domain ai.lanewise, and how each of `torch.ops.lanewise` becomes one."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from onnx import TensorProto, defs
from onnxscript import opset18
from onnxscript.values import Opset

from .._palette import has_tiles
from ._graph import DOMAIN

TRANSLATIONS: dict[Any, Callable[..., Any]] = {}

_Schema = defs.OpSchema
_SCHEMAS: dict[str, defs.OpSchema] = {}
_TYPES = [f"tensor({name})" for name in ("float", "float16", "bfloat16", "uint8", "int8", "int16", "int32", "int64")]


def _declare(name: str, inputs: str, outputs: str, **attributes: str) -> None:
    """`?` marks an optional tensor. Types are left for the library to check."""

    def parameters(names: str) -> list[Any]:
        option = _Schema.FormalParameterOption
        return [
            _Schema.FormalParameter(
                item.rstrip("?"), item, param_option=option.Optional if item.endswith("?") else option.Single
            )
            for item in names.split()
        ]

    kinds = {key: getattr(_Schema.AttrType, kind) for key, kind in attributes.items()}
    _SCHEMAS[name] = _Schema(
        name,
        DOMAIN,
        1,
        inputs=parameters(inputs),
        outputs=parameters(outputs),
        type_constraints=[(item, _TYPES, "") for item in f"{inputs} {outputs}".split()],
        attributes=[_Schema.Attribute(key, kind, required=False) for key, kind in kinds.items()],
    )


@contextmanager
def registered() -> Iterator[None]:
    """Only for the translation: these schemas infer nothing, so shape inference would erase what PyTorch knew."""
    for schema in _SCHEMAS.values():
        defs.register_schema(schema)
    try:
        yield
    finally:
        for name in _SCHEMAS:
            defs.deregister_schema(name, 1, DOMAIN)


_GRID = {"voxel_size": "FLOATS", "point_range": "FLOATS"}
_WINDOW = ("kernel_size", "stride", "padding", "dilation", "output_padding")

_declare("Ger", "x y a?", "out", alpha="FLOAT")
_declare("GraphSoftmax", "src index? ptr?", "out", num_nodes="INT")
_declare("GroupPoints", "coors", "prefix_sum argsort voxel_coors")
_declare("DynamicScatter", "feats prefix_sum argsort", "voxel_feats compare_mask?", reduce="STRING")
_declare("DeformableAggregation", "features spatial_shape scale_start_index sampling_location weights", "out")
_declare("DeformableAttention", "value spatial_shapes level_start_index sampling_locations attention_weights", "out")
_declare("GatherSum", "features source target? weights? num_targets? ptr?", "out")
_declare("Scatter", "src index size?", "out arg?", reduce="STRING")
_declare("SubmConvGradIm2col", "outidx_offset valid_indices grad_out", "out", kernel_size="INTS")
_declare("DynamicVoxelize", "points", "coors", **_GRID)
_declare("Voxelize", "points", "voxels coors counts rows?", **_GRID, max_points="INT", max_voxels="INT", mean="INT")
_declare(
    "ConvMap",
    "indices",
    "map out_indices",
    spatial_shape="INTS",
    batch_size="INT",
    kind="STRING",
    **dict.fromkeys(_WINDOW, "INTS"),
)
_STEPS, _EPILOGUE = dict.fromkeys(_WINDOW[1:4], "INTS"), {"relu": "INT", "residual_scale": "FLOAT"}
_declare("PaletteMap", "pixels", "out_pixels firsts", kernel_size="INTS", **_STEPS)
for _kind in "", "Quantized":
    _declare(f"{_kind}SparseConv", "features weight map scale? bias? residual?", "out", inverse="INT", **_EPILOGUE)
    _inputs = "features weight pixels out_pixels firsts scale? bias? residual?"
    _declare(f"{_kind}PaletteConv", _inputs, "out", winograd="INT", **_STEPS, **_EPILOGUE)
_declare("BoxNms", "boxes scores labels?", "keep", threshold="FLOAT", max_keep="INT")
_declare("SparseMaxPool", "features map", "out")
_declare("ToDense", "features indices", "out", spatial_shape="INTS", batch_size="INT", channels_last="INT")

_op: Any = Opset(DOMAIN, 1)


def _translates(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function has the name and the arguments of a PyTorch operator."""
    TRANSLATIONS[getattr(torch.ops.lanewise, function.__name__).default] = function
    return function


def _fixed(op: str, name: str, sizes: Sequence[Any]) -> list[int]:
    if not all(isinstance(size, int) for size in sizes):
        raise ValueError(
            f"export: {name} of {op} depends on an input, but must be a constant. "
            "Give it as one, or fix that input's axes with dynamic_shapes"
        )
    return list(sizes)


def _limit(count: Any) -> int:
    """A count that only serves to check indices. One that varies is 0, which sets no limit."""
    return count if isinstance(count, int) else 0


@_translates
def ger(x: Any, y: Any, a: Any, alpha: float) -> Any:
    return _op.Ger(x, y, a, alpha=float(alpha))


@_translates
def graph_softmax(src: Any, index: Any, ptr: Any, num_nodes: Any) -> Any:
    return _op.GraphSoftmax(src, index, ptr, num_nodes=_limit(num_nodes))


@_translates
def group_points(coors: Any) -> Any:
    return _op.GroupPoints(coors)


@_translates
def reduce_groups(feats: Any, prefix_sum: Any, argsort: Any, reduce: str, return_mask: bool) -> Any:
    return _op.DynamicScatter(feats, prefix_sum, argsort, reduce=reduce)


@_translates
def deformable_aggregation(features: Any, shapes: Any, starts: Any, location: Any, weights: Any) -> Any:
    return _op.DeformableAggregation(features, shapes, starts, location, weights)


@_translates
def deformable_attention(value: Any, shapes: Any, starts: Any, locations: Any, weights: Any) -> Any:
    return _op.DeformableAttention(value, shapes, starts, locations, weights)


def _scalar(count: Any) -> Any:
    standard: Any = opset18
    if isinstance(count, int):
        return standard.Constant(value_int=count)
    return None if count is None else standard.Squeeze(count)


@_translates
def gather_sum(features: Any, source: Any, target: Any, weights: Any, ptr: Any, num_targets: Any) -> Any:
    return _op.GatherSum(features, source, target, weights, _scalar(num_targets) if ptr is None else None, ptr)


@_translates
def scatter(src: Any, index: Any, reduce: str, size: Any, return_arg: bool) -> Any:
    return _op.Scatter(src, index, _scalar(size), reduce=reduce)


@_translates
def subm_conv_grad_im2col(outidx_offset: Any, valid_indices: Any, grad_out: Any, kernel_size: Any) -> Any:
    return _op.SubmConvGradIm2col(outidx_offset, valid_indices, grad_out, kernel_size=kernel_size)


@_translates
def dynamic_voxelize(points: Any, voxel_size: Any, point_range: Any) -> Any:
    return _op.DynamicVoxelize(points, voxel_size=voxel_size, point_range=point_range)


@_translates
def voxelize(points: Any, voxel_size: Any, point_range: Any, max_points: int, max_voxels: int, mean: bool) -> Any:
    return voxelize_with_rows(points, voxel_size, point_range, max_points, max_voxels, mean)[:3]


@_translates
def voxelize_with_rows(
    points: Any, voxel_size: Any, point_range: Any, max_points: int, max_voxels: int, mean: bool
) -> Any:
    limits = {"max_points": max_points, "max_voxels": max_voxels}
    return _op.Voxelize(points, voxel_size=voxel_size, point_range=point_range, **limits, mean=int(mean))


@_translates
def conv_map(
    indices: Any,
    spatial_shape: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    output_padding: Any,
    batch_size: Any,
    subm: bool,
    transposed: bool,
    previous: Any,
) -> Any:
    return _op.ConvMap(
        indices,
        spatial_shape=_fixed("a sparse layer", "spatial_shape", spatial_shape),
        batch_size=_limit(batch_size),
        kind="submanifold" if subm else "transposed" if transposed else "regular",
        **dict(zip(_WINDOW, (kernel_size, stride, padding, dilation, output_padding), strict=True)),
    )


def _original(value: Any) -> Any:
    node = value.producer()
    return _original(node.inputs[0]) if node is not None and node.op_type == "Identity" else value


@_translates
def on_sites(features: Any, indices: Any, expected: Any, message: str) -> Any:
    """ONNX has no assertion, so sites that differ gather out of range."""
    standard: Any = opset18
    if _original(indices) is _original(expected):
        return standard.Identity(features)
    differing = standard.Cast(
        standard.Not(standard.Equal(standard.CastLike(indices, expected), expected)), to=TensorProto.INT64
    )
    return standard.Gather(standard.Unsqueeze(features, [0]), standard.ReduceSum(differing, keepdims=0))


@_translates
def sparse_conv(
    features: Any,
    weight: Any,
    kernel_map: Any,
    out_indices: Any,
    scale: Any,
    bias: Any,
    residual: Any,
    relu: bool,
    inverse: bool,
) -> Any:
    return _op.SparseConv(features, weight, kernel_map, scale, bias, residual, relu=int(relu), inverse=int(inverse))


def _frozen(name: str, inputs: Sequence[Any], epilogue: Sequence[Any], **attributes: Any) -> Any:
    *terms, relu, residual_scale, int8_out = epilogue
    op = getattr(_op, f"Quantized{name}" if int8_out else name)
    return op(*inputs, *terms, relu=int(relu), residual_scale=float(residual_scale), **attributes)


@_translates
def frozen_conv(
    features: Any,
    weight: Any,
    kernel_map: Any,
    out_indices: Any,
    inverse: bool,
    scale: Any,
    bias: Any,
    residual: Any,
    relu: bool,
    residual_scale: float,
    int8_out: bool,
) -> Any:
    epilogue = scale, bias, residual, relu, residual_scale, int8_out
    return _frozen("SparseConv", (features, weight, kernel_map), epilogue, inverse=int(inverse))


@_translates
def palette_map(pixels: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    return _op.PaletteMap(pixels, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)


@_translates
def palette_conv(
    features: Any,
    weight: Any,
    pixels: Any,
    out_pixels: Any,
    firsts: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    scale: Any,
    bias: Any,
    residual: Any,
    relu: bool,
    residual_scale: float,
    int8_out: bool,
) -> Any:
    standard: Any = opset18
    winograd = weight.dtype != TensorProto.INT8 and has_tiles(weight.shape, stride, dilation)
    weight = weight if len(weight.shape) == 4 else standard.Reshape(weight, [-1, *weight.shape[-3:]])
    epilogue = scale, bias, residual, relu, residual_scale, int8_out
    window = {"stride": stride, "padding": padding, "dilation": dilation, "winograd": int(winograd)}
    return _frozen("PaletteConv", (features, weight, pixels, out_pixels, firsts), epilogue, **window)


def _at_most(size: Any, bound: Any) -> Any:
    """A trace bounds a sum of unknown sizes by the sum of their bounds, which may not fit in int64."""
    return opset18.LessOrEqual(size, min(bound, 2**63 - 1) if isinstance(bound, int) else bound)


TRANSLATIONS[operator.le] = _at_most


@_translates
def box_nms(boxes: Any, scores: Any, threshold: float, labels: Any, max_keep: Any) -> Any:
    if max_keep == 0:
        raise ValueError("export: max_keep of box_nms is 0, but must be None or at least 1")
    limit = {} if max_keep is None else {"max_keep": _fixed("box_nms", "max_keep", [max_keep])[0]}
    return _op.BoxNms(boxes, scores, labels, threshold=float(threshold), **limit)


@_translates
def sparse_max_pool(features: Any, kernel_map: Any, out_indices: Any) -> Any:
    return _op.SparseMaxPool(features, kernel_map)


@_translates
def to_dense(features: Any, indices: Any, spatial_shape: Any, batch_size: Any, channels_first: bool) -> Any:
    return _op.ToDense(
        features,
        indices,
        spatial_shape=_fixed("dense()", "spatial_shape", spatial_shape),
        batch_size=_fixed("dense()", "batch_size", [batch_size])[0],
        channels_last=int(not channels_first),
    )


@_translates
def to_dense_backward(grad_out: Any, indices: Any, channels_first: bool) -> Any:
    """As `sparsify` calls it, with no site twice."""
    standard: Any = opset18
    rank = len(grad_out.shape)
    grid = standard.Transpose(grad_out, perm=[0, *range(2, rank), 1]) if channels_first else grad_out
    return standard.GatherND(grid, standard.Cast(indices, to=TensorProto.INT64))
