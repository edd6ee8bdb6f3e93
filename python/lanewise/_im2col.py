"""The gradient of a submanifold convolution, laid out for one matrix product."""

import math
from collections.abc import Sequence
from ctypes import c_int32, c_int64

from numpy.typing import ArrayLike

from ._arrays import Array
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_im2col = Operator(
    "subm_conv_grad_im2col",
    (c_int64, "num_voxels num_pairs taps channels"),
    (INDEX, "outidx_offset valid_indices"),
    (IN, "grad_out"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes grad_out_stride"),
    (c_int32, "dtype index_type"),
)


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
    out = check.out(out, (voxels, taps, channels), grad_out.dtype)
    sizes = {"num_voxels": voxels, "num_pairs": len(inputs), "taps": taps, "channels": channels}
    _im2col(outidx_offset=inputs, valid_indices=places, grad_out=grad_out, out=out, dtype=grad_out.dtype, **sizes)
    return out
