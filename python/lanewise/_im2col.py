"""The gradient of a submanifold convolution, laid out for one matrix product."""

import math
from collections.abc import Sequence

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, INDEX_TYPES, Array, Checks
from ._layout import Output, address, common_index_type, strided
from ._runtime import Operator

_im2col = Operator("subm_conv_grad_im2col", _structs.subm_conv_grad_im2col_args)


def subm_conv_grad_im2col(
    outidx_offset: ArrayLike,
    valid_indices: ArrayLike,
    grad_out: ArrayLike,
    kernel_size: int | Sequence[int],
    *,
    out: Array | None = None,
) -> Array:
    """Spreads grad_out [N, C] into [N, K, C], where K is the volume of `kernel_size` (k0, k1, k2).

    A lone size k means (k, k, k). The result is zero except
    `out[outidx_offset[m], valid_indices[m] % K] = grad_out[valid_indices[m] // K]`. `ConvMap.pairs()` gives both lists.
    """
    check = Checks("subm_conv_grad_im2col")
    grad_out = check.values("grad_out", grad_out, ("voxels", "channels"))
    inputs = check.indices("outidx_offset", outidx_offset, ("pairs",))
    places = check.indices("valid_indices", valid_indices, inputs.shape)
    taps = check.count("kernel_size", math.prod(check.sizes("kernel_size", kernel_size, 1, usual_axes=3)), "taps")
    voxels, channels = grad_out.shape
    check.out(out, (voxels, taps, channels), grad_out.dtype)

    (grad_out, stride), (inputs, places) = strided(grad_out), common_index_type(inputs, places)
    result = Output(out, (voxels, taps, channels), grad_out.dtype, has_stride=False)
    _im2col(
        num_voxels=voxels,
        num_pairs=len(inputs),
        taps=taps,
        channels=channels,
        outidx_offset=address(inputs),
        valid_indices=address(places),
        grad_out=address(grad_out),
        out=address(result.array),
        grad_out_stride=stride,
        dtype=FLOATS[grad_out.dtype],
        index_type=INDEX_TYPES[inputs.dtype],
    )
    return result.result()
