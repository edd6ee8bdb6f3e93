"""Sparse convolution layers, with spconv's constructors and parameters."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._bridge import autocast, check
from .._conv import sparse_conv
from ._fusion import apply_epilogue, is_plain
from ._window import PerAxis, Window
from .core import ConvAlgo, IndiceData, SparseConvTensor

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class SparseConvolution(Window):
    """Every kind of convolution. `weight` is [out_channels, *kernel_size, in_channels].

    `algo`, `fp32_accum` and `large_kernel_fast_algo` have no effect: sums are always float32.
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            ndim,
            kernel_size,
            stride,
            padding,
            dilation,
            subm=subm,
            transposed=transposed,
            output_padding=output_padding,
            indice_key=indice_key,
            algo=algo,
            record_voxel_count=record_voxel_count and not inverse,
            name=name,
        )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.inverse = inverse
        self.fp32_accum = fp32_accum
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if groups != 1:
            raise ValueError(f"{self._op}: groups is {groups}, but must be 1")
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"{self._op}: padding is {self.padding}, but must be 0 when kernel_size and stride are 1")

        self.weight = nn.Parameter(
            torch.empty(out_channels, *self.kernel_size, in_channels, device=device, dtype=dtype)
        )
        self.register_parameter("bias", nn.Parameter(self.weight.new_empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """The distribution that PyTorch's dense convolutions start from."""
        bound = 1 / math.sqrt(max(self.in_channels * math.prod(self.kernel_size), 1))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}, bias={self.bias is not None}"

    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        """`add_input` has the output's sites, and is added to it."""
        return self._fused(input, None, False, None if add_input is None else add_input.features)

    def _can_fuse(self) -> bool:
        return not self.training and is_plain(self, SparseConvolution)

    def _fused(
        self, x: SparseConvTensor, norm: tuple[Tensor, Tensor] | None, relu: bool, residual: Tensor | None = None
    ) -> SparseConvTensor:
        self._check(x)
        check(self._op, weight=self.weight, bias=self.bias, add_input=residual)
        if x.features.shape[1] != self.in_channels:
            raise ValueError(
                f"{self._op}: features has {x.features.shape[1]} channels, but in_channels is {self.in_channels}"
            )
        features, weight, residual = autocast(x.features), autocast(self.weight), autocast(residual)
        scale, bias = None, None if self.bias is None else self.bias.float()
        if norm is not None:
            scale, shift = norm
            bias = shift if bias is None else bias * scale + shift

        if self.conv1x1:
            # spconv reads this weight's memory as [in, out] without transposing it, and checkpoints were trained so.
            sums = features @ weight.reshape(self.in_channels, self.out_channels)
            return x.replace_feature(apply_epilogue(sums, scale, bias, residual, relu))

        data, out = self._restore(x) if self.inverse else self._slide(x)
        if data.kept_rows is None:
            return out.replace_feature(
                sparse_conv(features, weight, data.kernel_map, out.indices, scale, bias, residual, relu, self.inverse)
            )
        sums = self._cropped_sums(features, weight, data, data.kept_rows)
        return out.replace_feature(apply_epilogue(sums, scale, bias, residual, relu))

    def _cropped_sums(self, features: Tensor, weight: Tensor, data: IndiceData, kept_rows: Tensor) -> Tensor:
        """The bare convolution over a map of whose outputs only `kept_rows` exist."""
        sites = data.indices if self.inverse else data.out_indices
        if self.inverse:
            features = features.new_zeros(data.out_indices.shape[0], self.in_channels).index_copy(
                0, kept_rows, features
            )
        sums: Tensor = sparse_conv(features, weight, data.kernel_map, sites, None, None, None, False, self.inverse)
        return sums if self.inverse else sums.index_select(0, kept_rows)

    def _restore(self, x: SparseConvTensor) -> tuple[IndiceData, SparseConvTensor]:
        """Like `_slide`, for an inverse layer: the map under its key, and that map's input sites."""
        data = x.find_indice_pair(self.indice_key)
        key = f"{self._op}: indice_key {self.indice_key!r}"
        if data is None:
            raise ValueError(f"{key} names no layer that the input went through")
        if data.input_maps is None:
            raise ValueError(f"{key} names a submanifold layer, which has no inverse")
        if data.ksize != self.kernel_size:
            raise ValueError(f"{key} has kernel_size {data.ksize}, but this layer has {self.kernel_size}")
        out = x.shadow_copy()
        out.indices, out.spatial_shape, out._maps = data.indices, data.spatial_shape, data.input_maps
        return data, out


class _SparseConv(SparseConvolution):
    """Its outputs are the sites whose window holds an input, ascending."""

    _kind: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        **options: Any,
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        options.update(indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, **self._kind)
        super().__init__(self.ndim, in_channels, out_channels, *window, groups, bias, **options)


class _SubMConv(_SparseConv):
    """Its outputs are the input's rows. The kernel is odd and centred, and stride and padding have no effect."""

    _kind: ClassVar[dict[str, Any]] = {"subm": True}


class _SparseConvTranspose(_SparseConv):
    """Its outputs are the sites that an input reaches, ascending."""

    _kind: ClassVar[dict[str, Any]] = {"transposed": True}


class _SparseInverseConv(SparseConvolution):
    """Its outputs are the input rows of the layer with the same `indice_key`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        **options: Any,
    ) -> None:
        options.update(indice_key=indice_key, bias=bias, algo=algo, fp32_accum=fp32_accum)
        super().__init__(self.ndim, in_channels, out_channels, kernel_size, inverse=True, **options)


class SparseConv1d(_SparseConv):
    ndim = 1


class SparseConv2d(_SparseConv):
    ndim = 2


class SparseConv3d(_SparseConv):
    ndim = 3


class SparseConv4d(_SparseConv):
    ndim = 4


class SubMConv1d(_SubMConv):
    ndim = 1


class SubMConv2d(_SubMConv):
    ndim = 2


class SubMConv3d(_SubMConv):
    ndim = 3


class SubMConv4d(_SubMConv):
    ndim = 4


class SparseConvTranspose1d(_SparseConvTranspose):
    ndim = 1


class SparseConvTranspose2d(_SparseConvTranspose):
    ndim = 2


class SparseConvTranspose3d(_SparseConvTranspose):
    ndim = 3


class SparseConvTranspose4d(_SparseConvTranspose):
    ndim = 4


class SparseInverseConv1d(_SparseInverseConv):
    ndim = 1


class SparseInverseConv2d(_SparseInverseConv):
    ndim = 2


class SparseInverseConv3d(_SparseInverseConv):
    ndim = 3


class SparseInverseConv4d(_SparseInverseConv):
    ndim = 4
