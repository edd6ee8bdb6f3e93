"""Sparse max pooling, for the layers of the spconv drop-in."""

from typing import Any

import torch
from torch import Tensor

from .. import _pool as numpy_layer
from .._arrays import Array
from ._bridge import fake, operator
from ._derivatives import derive
from ._map import conv_pairs, open_layer_map, open_map


@operator("sparse_max_pool(Tensor features, Tensor kernel_map, Tensor out_indices) -> Tensor")
def sparse_max_pool(features: Array, kernel_map: Array, out_indices: Array) -> Array:
    return numpy_layer.sparse_max_pool(features, open_layer_map("sparse_max_pool", kernel_map, out_indices, False))


@fake(sparse_max_pool)
def _(features: Tensor, kernel_map: Tensor, out_indices: Tensor) -> Tensor:
    return features.new_empty(out_indices.shape[0], features.shape[1])


@operator("sparse_max_pool_backward(Tensor grad_out, Tensor features, Tensor kernel_map) -> Tensor")
def _backward(grad_out: Array, features: Array, kernel_map: Array) -> Array:
    return numpy_layer.sparse_max_pool_backward(grad_out, features, open_map("sparse_max_pool_backward", kernel_map))


@fake(_backward)
def _(grad_out: Tensor, features: Tensor, kernel_map: Tensor) -> Tensor:
    return features.new_empty(features.shape)


def at_maxima(values: Tensor, scores: Tensor, groups: Tensor, count: int) -> Tensor:
    """For each group of rows and each channel, the value where the score has its first maximum; 0 in an empty group.

    In plain PyTorch, so for any type.
    """
    scores, rows = scores.detach(), scores.shape[0]
    groups = groups[:, None].expand_as(scores)
    best = scores.new_zeros(count, scores.shape[1]).scatter_reduce(0, groups, scores, "amax", include_self=False)
    places = torch.arange(rows, device="cpu")[:, None].where((scores == best.gather(0, groups)) | scores.isnan(), rows)
    first = (places.new_zeros(best.shape) + rows).scatter_reduce(0, groups, places, "amin")
    return torch.nn.functional.pad(values, (0, 0, 0, 1)).gather(0, first)


# With the maxima's places held fixed, these two are linear, and each other's transpose.
def _pick(kept: Any, change: Tensor, *_rest: Tensor | None) -> Tensor:
    features, kernel_map, rows = kept
    inputs, outputs, _ = conv_pairs(kernel_map)
    return at_maxima(change[inputs], features[inputs], outputs, rows)


def _put_back(kept: Any, change: Tensor | None, *_rest: Tensor | None) -> Any:
    return torch.zeros_like(kept[0]) if change is None else _backward(change, *kept[:2])


derive(
    sparse_max_pool,
    lambda out, features, kernel_map, _sites: (features, kernel_map, out.shape[0]),
    lambda kept, _needed, grad: (_put_back(kept, grad),),
    _pick,
)
derive(
    _backward,
    lambda _result, grad_out, features, kernel_map: (features, kernel_map, grad_out.shape[0]),
    lambda kept, _needed, grad: (_pick(kept, grad), torch.zeros_like(grad)),
    _put_back,
)
