"""DrivingSDK's sparse convolution. Its weights are [*kernel, in, out].

The functions that its layers call build the NPU's own lists of pairs, and a table as large as the grid. So these
replace them, and our kernel map travels in the place of the first list.
"""

from typing import Any

import torch
from torch import Tensor

from .._conv import sparse_conv, sparse_conv_backward
from .._index_scatter import scatter
from .._map import conv_map
from ._tensors import check_indices, check_shape

_ONES, _ZEROS = [1] * 3, [0] * 3


def _convolve(features: Tensor, weight: Tensor, kernel_map: Tensor, sites: Tensor, inverse: bool = False) -> Any:
    weight = weight.to(features.dtype).movedim(-1, 0)
    return sparse_conv(features, weight, kernel_map, sites, None, None, None, False, inverse)


def _map(indices: Tensor, shape: list[int], batch_size: int, window: Any, subm: bool) -> Any:
    kernel, stride, padding, dilation = ([int(size) for size in each] for each in window[:4])
    if dilation != _ONES:
        raise ValueError(f"dilation is {dilation}, but DrivingSDK's kernels take only 1")
    if not subm:
        # Only the output's shape is told. This is the largest input that has it.
        shape = [n * s + k - 2 * p - 1 for n, k, s, p in zip(shape, kernel, stride, padding, strict=True)]
    return conv_map(indices, shape, kernel, stride, padding, dilation, _ZEROS, int(batch_size), subm, False, None)


def _regular(
    features: Tensor, indices: Tensor, weight: Tensor, shape: list[int], _out: int, batch_size: int, *window: Any
) -> Any:
    kernel_map, sites = _map(indices, shape, batch_size, window, False)
    return _convolve(features, weight, kernel_map, sites), sites, kernel_map, None, None


def _submanifold(
    features: Tensor,
    indices: Tensor,
    weight: Tensor,
    _kept: Any,
    shape: list[int],
    _out: int,
    batch_size: int,
    *window: Any,
) -> Any:
    """A map that the tensor keeps is found again by its sites and its kernel."""
    kernel_map, sites = _map(indices, shape, batch_size, window, True)
    return _convolve(features, weight, kernel_map, sites), indices, kernel_map


def _inverse(features: Tensor, weight: Tensor, _in: int, _out: int, _kernel: Any, indice_data: Any) -> Any:
    if not hasattr(indice_data, "origin_indices"):
        raise ValueError("indice_key is not that of an earlier SparseConv3d")
    return _convolve(features, weight, indice_data.unique_indices_offset, indice_data.origin_indices, True)


def _gradients_by_pairs(
    pairs: Tensor, ptr: Tensor, features: Tensor, weight: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """A pair is `input * taps + tap`, and `ptr` splits them by output. Each output becomes a grid of one window."""
    taps = weight.shape[:-2].numel()
    check_shape("indices_offset", ptr, len(grad) + 1)
    check_indices("former_sorted_indices", pairs := pairs[ptr[0] : ptr[-1]], len(features) * taps)
    sites = torch.stack([torch.repeat_interleave(ptr.diff()), pairs % taps], 1)
    kernel_map, _ = conv_map(sites, [taps], [taps], [1], [0], [1], [0], len(grad), False, False, None)
    inputs, flat = pairs // taps, weight.float().flatten(0, -3).movedim(-1, 0)
    to_pairs, to_weight, _ = sparse_conv_backward(
        grad.float(), features.float()[inputs], flat, kernel_map, False, [True, True, False]
    )
    to_features = scatter(to_pairs, inputs, size=len(features))
    return to_features.to(features.dtype), to_weight.movedim(0, -1).reshape(weight.shape).to(weight.dtype)


LAYERS = {"indice_conv": _regular, "indice_subm_conv": _submanifold, "indice_inverse_conv": _inverse}
ENTRY_POINTS: dict[str, Any] = {"npu_sparse_conv3d_grad": _gradients_by_pairs}
