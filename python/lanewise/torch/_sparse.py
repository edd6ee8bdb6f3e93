"""Kernel maps, sparse convolution, pooling and to-dense as PyTorch operators.

A map travels as a vector of bytes, so a traced graph builds it in one node and hands it to every layer that shares it.
Tracing cannot look into those bytes: a layer also takes `out_indices`, of which only the number of rows is read.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _conv, _dense, _map, _pool
from ._bridge import array, tensor, threads, untraced

Sizes = Sequence[int]


def _operator(name: str, schema: str) -> Any:
    # Schemas are spelled out because the annotations that PyTorch can read vary with its version.
    return torch.library.custom_op(f"lanewise::{name}", mutates_args=(), schema=schema)


def _adopt(op: str, kernel_map: Tensor) -> _map.ConvMap:
    if kernel_map.dtype != torch.uint8 or kernel_map.dim() != 1:
        raise TypeError(f"{op}: kernel_map is {kernel_map.dtype} {list(kernel_map.shape)}, but must come from conv_map")
    return _map.ConvMap._adopt(array(op, "kernel_map", kernel_map))


def _layer_map(op: str, kernel_map: Tensor, out_indices: Tensor, inverse: bool) -> _map.ConvMap:
    m = _adopt(op, kernel_map)
    rows = m.num_inputs if inverse else m.num_outputs
    if out_indices.shape[:1] != (rows,):
        raise ValueError(f"{op}: out_indices has shape {list(out_indices.shape)}, but the map gives {rows} rows")
    return m


def _conv_map(
    indices: Tensor,
    spatial_shape: Sizes,
    batch_size: int,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    output_padding: Sizes,
    subm: bool,
    transposed: bool,
    previous: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The map and its outputs' indices.

    `previous` is a submanifold map of the same geometry. It is copied if it was built from these very indices.
    """
    sites = array("conv_map", "indices", indices)
    if subm and previous is not None:
        known = _adopt("conv_map", previous).out_indices
        if np.array_equal(known, sites):
            return previous.clone(), tensor(known)
    with threads():
        m = _map.conv_map(
            sites,
            spatial_shape,
            kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            output_padding=output_padding,
            subm=subm,
            transposed=transposed,
            batch_size=batch_size,
        )
    return tensor(m._buffer), tensor(m.out_indices)


def _conv_map_shapes(
    indices: Tensor,
    spatial_shape: Sizes,
    batch_size: int,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    output_padding: Sizes,
    subm: bool,
    *_: object,
) -> tuple[Tensor, Tensor]:
    unknown = torch.library.get_ctx().new_dynamic_size
    kernel_map = indices.new_empty(unknown(), dtype=torch.uint8)
    return kernel_map, indices.new_empty(indices.shape[0] if subm else unknown(), indices.shape[1], dtype=torch.int32)


conv_map = _operator(
    "conv_map",
    "(Tensor indices, SymInt[] spatial_shape, SymInt batch_size, int[] kernel_size, int[] stride, int[] padding, "
    "int[] dilation, int[] output_padding, bool subm, bool transposed, Tensor? previous=None) -> (Tensor, Tensor)",
)(untraced(_conv_map))
conv_map.register_fake(_conv_map_shapes)


def _sparse_conv(
    features: Tensor,
    weight: Tensor,
    kernel_map: Tensor,
    out_indices: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    inverse: bool,
) -> Tensor:
    """`relu(convolution * scale + bias + residual)`. `scale` and `bias` are float32."""
    op = "sparse_conv"
    with threads():
        return tensor(
            _conv.sparse_conv(
                array(op, "features", features),
                array(op, "weight", weight),
                _layer_map(op, kernel_map, out_indices, inverse),
                scale=array(op, "scale", scale),
                bias=array(op, "bias", bias),
                residual=array(op, "residual", residual),
                relu=relu,
                inverse=inverse,
            )
        )


def _sparse_conv_backward(
    grad_out: Tensor, features: Tensor, weight: Tensor, kernel_map: Tensor, inverse: bool, wanted: Sequence[bool]
) -> tuple[Tensor, ...]:
    """The gradients of the features, the weight and the bias. One that is not wanted is empty."""
    op = "sparse_conv_backward"
    with threads():
        grads = _conv.conv_gradients(
            array(op, "grad_out", grad_out),
            array(op, "features", features),
            array(op, "weight", weight),
            _adopt(op, kernel_map),
            inverse,
            (wanted[0], wanted[1], wanted[2]),
        )
    return tuple(features.new_empty(0) if grad is None else tensor(grad) for grad in grads)


def _sparse_conv_backward_shapes(
    grad_out: Tensor, features: Tensor, weight: Tensor, kernel_map: Tensor, inverse: bool, wanted: Sequence[bool]
) -> tuple[Tensor, ...]:
    layouts = ((features.shape, features.dtype), (weight.shape, weight.dtype), (weight.shape[:1], torch.float32))
    return tuple(
        features.new_empty(shape, dtype=dtype) if want else features.new_empty(0)
        for (shape, dtype), want in zip(layouts, wanted, strict=True)
    )


def _save_layer(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, weight, kernel_map, out_indices, scale, _, _, relu, ctx.inverse = inputs
    ctx.save_for_backward(features, weight, kernel_map, out_indices, scale, output if relu else None)


def _layer_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, weight, kernel_map, out_indices, scale, rectified = ctx.saved_tensors
    for_features, for_weight, _, _, for_scale, for_bias, for_residual, _, _ = ctx.needs_input_grad
    if rectified is not None:
        grad = torch.ops.aten.threshold_backward(grad, rectified, 0)

    wanted = [for_features, for_weight, for_bias and scale is None]
    scaled = grad if scale is None else (grad * scale).to(grad.dtype)
    grads = sparse_conv_backward(scaled, features, weight, kernel_map, ctx.inverse, wanted)
    grad_features, grad_weight, grad_bias = (value if want else None for value, want in zip(grads, wanted, strict=True))
    grad_scale = None
    if for_scale:
        # The fused pass never stored the bare sums, and a scale of 0 or the ReLU cannot be undone.
        sums = sparse_conv(features, weight, kernel_map, out_indices, None, None, None, False, ctx.inverse)
        grad_scale = (grad.float() * sums).sum(0)
    if for_bias and scale is not None:
        grad_bias = grad.sum(0, dtype=torch.float32)
    return grad_features, grad_weight, None, None, grad_scale, grad_bias, grad if for_residual else None, None, None


sparse_conv = _operator(
    "sparse_conv",
    "(Tensor features, Tensor weight, Tensor kernel_map, Tensor out_indices, Tensor? scale, Tensor? bias, "
    "Tensor? residual, bool relu, bool inverse) -> Tensor",
)(_sparse_conv)
sparse_conv.register_fake(
    lambda features, weight, kernel_map, out_indices, *_: features.new_empty(out_indices.shape[0], weight.shape[0])
)
sparse_conv.register_autograd(_layer_gradients, setup_context=_save_layer)

sparse_conv_backward = _operator(
    "sparse_conv_backward",
    "(Tensor grad_out, Tensor features, Tensor weight, Tensor kernel_map, bool inverse, bool[3] wanted) "
    "-> (Tensor, Tensor, Tensor)",
)(_sparse_conv_backward)
sparse_conv_backward.register_fake(_sparse_conv_backward_shapes)


def _sparse_max_pool(features: Tensor, kernel_map: Tensor, out_indices: Tensor) -> Tensor:
    op = "sparse_max_pool"
    m = _layer_map(op, kernel_map, out_indices, False)
    with threads():
        return tensor(_pool.sparse_max_pool(array(op, "features", features), m))


def _sparse_max_pool_backward(grad_out: Tensor, features: Tensor, kernel_map: Tensor) -> Tensor:
    op = "sparse_max_pool_backward"
    m = _adopt(op, kernel_map)
    with threads():
        return tensor(
            _pool.sparse_max_pool_backward(array(op, "grad_out", grad_out), array(op, "features", features), m)
        )


sparse_max_pool_backward: Any = _operator(
    "sparse_max_pool_backward", "(Tensor grad_out, Tensor features, Tensor kernel_map) -> Tensor"
)(_sparse_max_pool_backward)
sparse_max_pool_backward.register_fake(lambda grad_out, features, kernel_map: features.new_empty(features.shape))

sparse_max_pool = _operator("sparse_max_pool", "(Tensor features, Tensor kernel_map, Tensor out_indices) -> Tensor")(
    _sparse_max_pool
)
sparse_max_pool.register_fake(
    lambda features, kernel_map, out_indices: features.new_empty(out_indices.shape[0], features.shape[1])
)
sparse_max_pool.register_autograd(
    lambda ctx, grad: (sparse_max_pool_backward(grad, *ctx.saved_tensors), None, None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[:2]),
)


def _to_dense(features: Tensor, indices: Tensor, spatial_shape: Sizes, batch_size: int, channels_first: bool) -> Tensor:
    values, sites = array("to_dense", "features", features), array("to_dense", "indices", indices)
    with threads():
        return tensor(_dense.to_dense(values, sites, spatial_shape, batch_size, channels_first=channels_first))


def _to_dense_shape(
    features: Tensor, indices: Tensor, spatial_shape: Sizes, batch_size: int, channels_first: bool
) -> Tensor:
    channels = features.shape[1]
    return features.new_empty(
        (batch_size, channels, *spatial_shape) if channels_first else (batch_size, *spatial_shape, channels)
    )


def _to_dense_backward(grad_out: Tensor, indices: Tensor, channels_first: bool) -> Tensor:
    grad, sites = array("to_dense_backward", "grad_out", grad_out), array("to_dense_backward", "indices", indices)
    with threads():
        return tensor(_dense.to_dense_backward(grad, sites, channels_first=channels_first))


def _save_sites(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, indices, _, _, ctx.channels_first = inputs
    ctx.save_for_backward(indices)


def _to_dense_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return to_dense_backward(grad, *ctx.saved_tensors, ctx.channels_first), None, None, None, None


to_dense = _operator(
    "to_dense",
    "(Tensor features, Tensor indices, SymInt[] spatial_shape, SymInt batch_size, bool channels_first) -> Tensor",
)(_to_dense)
to_dense.register_fake(_to_dense_shape)
to_dense.register_autograd(_to_dense_gradients, setup_context=_save_sites)

to_dense_backward = _operator("to_dense_backward", "(Tensor grad_out, Tensor indices, bool channels_first) -> Tensor")(
    _to_dense_backward
)
to_dense_backward.register_fake(
    lambda grad_out, indices, channels_first: grad_out.new_empty(
        indices.shape[0], grad_out.shape[1 if channels_first else -1]
    )
)
