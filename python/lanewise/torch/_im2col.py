"""The gradient of a submanifold convolution, laid out for one matrix product."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _im2col as numpy_layer
from ._bridge import array, check, tensor, threads

_OP = "subm_conv_grad_im2col"


@torch.library.custom_op(
    f"lanewise::{_OP}",
    mutates_args=(),
    schema="(Tensor outidx_offset, Tensor valid_indices, Tensor grad_out, int[] kernel_size) -> Tensor",
)
def _im2col(outidx_offset: Tensor, valid_indices: Tensor, grad_out: Tensor, kernel_size: list[int]) -> Tensor:
    pairs = array(_OP, "outidx_offset", outidx_offset), array(_OP, "valid_indices", valid_indices)
    with threads():
        return tensor(numpy_layer.subm_conv_grad_im2col(*pairs, array(_OP, "grad_out", grad_out), kernel_size))


@_im2col.register_fake
def _(outidx_offset: Tensor, valid_indices: Tensor, grad_out: Tensor, kernel_size: list[int]) -> Tensor:
    voxels, channels = grad_out.shape
    return grad_out.new_empty((voxels, math.prod(kernel_size), channels))


def subm_conv_grad_im2col(
    outidx_offset: Tensor, valid_indices: Tensor, grad_out: Tensor, kernel_size: int | Sequence[int]
) -> Tensor:
    """Spreads grad_out [N, C] into [N, K, C], as `lanewise.subm_conv_grad_im2col` does. It has no gradient itself."""
    check(_OP, outidx_offset=outidx_offset, valid_indices=valid_indices, grad_out=grad_out)
    sizes = [kernel_size] * 3 if isinstance(kernel_size, int) else list(kernel_size)
    out: Tensor = _im2col(outidx_offset, valid_indices, grad_out, sizes)
    return out
