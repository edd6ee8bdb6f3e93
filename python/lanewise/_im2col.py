"""The gradient of a submanifold convolution, laid out for one matrix product."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, INDEX_TYPES, Array, Checks, address, common_index_type, strided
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

    The result is zero except `out[outidx_offset[m], valid_indices[m] % K] = grad_out[valid_indices[m] // K]`.
    `ConvMap.pairs()` gives both lists.
    """
    check = Checks("subm_conv_grad_im2col")
    grad_out, stride = strided(check.shaped("grad_out", check.values("grad_out", grad_out), ("voxels", "channels")))
    inputs = check.shaped("outidx_offset", check.indices("outidx_offset", outidx_offset), ("pairs",))
    places = check.shaped("valid_indices", check.indices("valid_indices", valid_indices), inputs.shape)
    inputs, places = common_index_type(inputs, places)
    taps = math.prod(check.integers("kernel_size", kernel_size, np.size(kernel_size) if np.ndim(kernel_size) else 3, 1))
    if taps > _structs.MAX_TAPS:
        raise check.error(f"the volume of kernel_size is {taps}, but the limit is {_structs.MAX_TAPS}")
    voxels, channels = grad_out.shape
    result = check.output(out, (voxels, taps, channels), grad_out.dtype, has_stride=False)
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
