"""The gradient of a submanifold convolution, laid out for one matrix product."""

import math
from collections.abc import Iterable, Sequence

from torch import Tensor

from .. import _im2col as numpy_layer
from ._bridge import check, fake, operator

_im2col = operator(
    "subm_conv_grad_im2col(Tensor outidx_offset, Tensor valid_indices, Tensor grad_out, int[] kernel_size) -> Tensor"
)(numpy_layer.subm_conv_grad_im2col)


@fake(_im2col)
def _(outidx_offset: Tensor, valid_indices: Tensor, grad_out: Tensor, kernel_size: list[int]) -> Tensor:
    voxels, channels = grad_out.shape
    return grad_out.new_empty((voxels, math.prod(kernel_size), channels))


def subm_conv_grad_im2col(
    outidx_offset: Tensor, valid_indices: Tensor, grad_out: Tensor, kernel_size: int | Sequence[int]
) -> Tensor:
    """Spreads grad_out [N, C] into [N, K, C], as `lanewise.subm_conv_grad_im2col` does. It has no derivative itself."""
    check("subm_conv_grad_im2col", outidx_offset=outidx_offset, valid_indices=valid_indices, grad_out=grad_out)
    sizes = list(kernel_size) if isinstance(kernel_size, Iterable) else [kernel_size] * 3
    out: Tensor = _im2col(outidx_offset, valid_indices, grad_out, sizes)
    return out
