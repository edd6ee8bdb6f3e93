"""mmcv's own sparse convolution. Its weights are [*kernel, in, out].

Only mmcv's layers read `indice_pairs`, and they ask no more than its number of taps. So it is our kernel map, once for
each tap, and `indice_pair_num` holds the kernel's size.
"""

from typing import Any

import torch
from torch import Tensor

from .._conv import sparse_conv, sparse_conv_backward
from .._map import conv_map, conv_pairs
from .._pool import sparse_max_pool


def _indice_pairs(indices: Tensor, batch_size: int, _out_shape: Any, shape: Any, *window: Any) -> list[Tensor]:
    *sizes, subm, transposed = window
    kernel, stride, padding, dilation, extra = ([int(size) for size in each] for each in sizes)
    if (subm or transposed) and max(dilation) > 1:
        raise NotImplementedError("lanewise has no stand-in for mmcv's dilated submanifold and transposed layers")
    geometry = list(map(int, shape)), kernel, stride, padding, dilation, extra, int(batch_size)
    kernel_map, sites = conv_map(indices, *geometry, bool(subm), bool(transposed), None)
    return [indices if subm else sites, kernel_map.expand(torch.Size(kernel).numel(), -1), torch.tensor(kernel)]


def _weight(filters: Tensor, pairs: Tensor, kernel: Tensor) -> Tensor:
    """A layer that finds its key in use takes that map, whatever its own kernel is, and so its own first taps."""
    taps = filters.flatten(0, -3)
    if len(taps) < len(pairs):
        raise ValueError(f"filters has {len(taps)} taps, but the map under its indice_key has {len(pairs)}")
    return torch.unflatten(taps[: len(pairs)].movedim(-1, 0), 1, kernel.tolist())


def _convolve(
    features: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    pairs: Tensor,
    kernel: Tensor,
    rows: int,
    inverse: int,
    _subm: int,
) -> Any:
    epilogue = None, None if bias is None else bias.float(), None, False
    return sparse_conv(
        features, _weight(filters, pairs, kernel), pairs[0], pairs.new_empty(rows, 0), *epilogue, bool(inverse)
    )


def _gradients(
    features: Tensor, filters: Tensor, grad: Tensor, pairs: Tensor, kernel: Tensor, inverse: int, _subm: int
) -> list[Tensor]:
    weight, wanted = _weight(filters, pairs, kernel), [True, True, False]
    grad_features, grad_weight, _ = sparse_conv_backward(grad, features, weight, pairs[0], bool(inverse), wanted)
    grad_filters = filters.new_zeros(filters.shape)
    grad_filters.flatten(0, -3)[: len(pairs)] = grad_weight.flatten(1, -2).movedim(0, -1)
    return [grad_features, grad_filters]


def _max_pool(features: Tensor, pairs: Tensor, _kernel: Tensor, rows: int) -> Any:
    """A maximum starts at 0, and passes over NaN."""
    return sparse_max_pool(features.where(features > 0, 0), pairs[0], pairs.new_empty(rows, 0))


def _max_pool_gradient(features: Tensor, out: Tensor, grad: Tensor, pairs: Tensor, _kernel: Tensor) -> Tensor:
    """Every input that equals a maximum gets its gradient."""
    inputs, outputs, _ = conv_pairs(pairs[0])
    return torch.zeros_like(features).index_add(0, inputs, grad[outputs].where(features[inputs] == out[outputs], 0))


ENTRY_POINTS: dict[str, Any] = {
    **{f"get_indice_pairs_{ndim}d_forward": _indice_pairs for ndim in (2, 3, 4)},
    "indice_conv_forward": lambda features, filters, *rest: _convolve(features, filters, None, *rest),
    "fused_indice_conv_forward": _convolve,
    "indice_conv_backward": _gradients,
    "indice_maxpool_forward": _max_pool,
    "indice_maxpool_backward": _max_pool_gradient,
}
