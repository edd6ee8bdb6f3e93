"""Sparse convolution layers, with spconv's constructors and parameters."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._bridge import autocast, check, is_recorded, widened
from .._conv import sparse_conv
from .._map import conv_pairs, identity_map, kept_identity_map
from ._fusion import apply_epilogue, is_plain, own_methods
from ._window import PerAxis, Window
from .core import Activation, ConvAlgo, IndiceData, SparseConvTensor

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

# `patch()` makes this cumm's own. No layer holds it, so that no pickle needs cumm.
no_activation: Any = Activation.None_


class SparseConvolution(Window):
    """Every kind of convolution. `weight` is [out_channels, *kernel_size, in_channels].

    `algo`, `fp32_accum` and `large_kernel_fast_algo` have no effect: sums are always float32.
    """

    bias: nn.Parameter | None
    act_alpha: float = 0
    act_beta: float = 0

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
        act_type: Any = None,
        act_alpha: float = 0,
        act_beta: float = 0,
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
        self.act_alpha, self.act_beta = act_alpha, act_beta
        if act_type is not None:
            self.act_type = act_type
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

    @property
    def act_type(self) -> Any:
        return self.__dict__.get("act_type", no_activation)

    @act_type.setter
    def act_type(self, value: Any) -> None:
        self.__dict__["act_type"] = value

    def reset_parameters(self) -> None:
        """The distribution that PyTorch's dense convolutions start from."""
        bound = 1 / math.sqrt(max(self.in_channels * math.prod(self.kernel_size), 1))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}, bias={self.bias is not None}"

    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        """`add_input` has the output's sites, and is added to it before the activation."""
        names: dict[str, Any] = {"name": self.name, "sparse_unique_name": self._sparse_unique_name}
        activation = {"act_type": self.act_type, "act_alpha": self.act_alpha, "act_beta": self.act_beta}
        return self._conv_forward(self.training, input, self.weight, self.bias, add_input, **names, **activation)

    def _conv_forward(
        self,
        training: bool,
        input: SparseConvTensor,
        weight: Tensor,
        bias: Tensor | None,
        add_input: SparseConvTensor | None = None,
        channel_scale: Tensor | None = None,
        output_scale: float | None = None,
        name: str | None = None,
        sparse_unique_name: str = "",
        act_type: Any = Activation.None_,
        act_alpha: float = 0,
        act_beta: float = 0,
    ) -> SparseConvTensor:
        """Quantization toolkits call or override this, with spconv's arguments. Its scales are for int8 only."""
        activation = self._activation(act_type)
        out = self._convolve(input, weight, bias, None, add_input, activation == Activation.ReLU.value)
        if activation == Activation.Sigmoid.value:
            out.features = out.features.sigmoid()
        elif activation == Activation.LeakyReLU.value:
            out.features = nn.functional.leaky_relu(out.features, act_alpha)
        return out

    def _activation(self, act_type: Any) -> int:
        # The compiler can't read a value of cumm's own type, which the default may be.
        value = 0 if act_type is no_activation else getattr(act_type, "value", None)
        if value not in (0, 1, 2, 3):
            raise ValueError(f"{self._op}: act_type is {act_type!r}, but must be None_, ReLU, Sigmoid or LeakyReLU")
        return int(value)

    def _can_fuse(self) -> bool:
        return not self.training and is_plain(self, _METHODS) and not self._activation(self.act_type)

    def _fused(self, x: SparseConvTensor, norm: tuple[Tensor, Tensor] | None, relu: bool) -> SparseConvTensor:
        return self._convolve(x, self.weight, self.bias, norm, None, relu)

    def _convolve(
        self,
        x: SparseConvTensor,
        weight: Tensor,
        bias: Tensor | None,
        norm: tuple[Tensor, Tensor] | None,
        add_input: SparseConvTensor | None,
        relu: bool,
    ) -> SparseConvTensor:
        self._check(x)
        double = x.features.dtype == torch.float64
        check(self._op, any_type=double, weight=weight, bias=bias)
        if double and weight.dtype != torch.float64:
            raise TypeError(
                f"{self._op}: features is torch.float64, but weight is not; convert it with features.float()"
            )
        if x.features.shape[1] != self.in_channels:
            raise ValueError(
                f"{self._op}: features has {x.features.shape[1]} channels, but in_channels is {self.in_channels}"
            )
        scale, bias = None, None if bias is None else widened(bias)
        if norm is not None:
            scale, shift = norm
            bias = shift if bias is None else bias * scale + shift

        features, data, residual = x.features, None, None
        if self.conv1x1:
            out = x.shadow_copy()
        elif self.inverse:
            features, data, out = self._restore(x)
        else:
            data, out = self._slide(x)
        if add_input is not None:
            residual = add_input._features_on(out.indices, f"{self._op}: add_input must have the output's sites")
        features, weight, residual = autocast(features), autocast(weight), autocast(residual)

        epilogue = scale, bias, residual, relu
        if data is None:
            out.features = self._pointwise(features, weight, out.indices, *epilogue)
        elif double or data.kept_rows is not None:
            out.features = apply_epilogue(self._sums(features, weight, data), *epilogue)
        else:
            out.features = self._product(features, weight, data.kernel_map, out.indices, *epilogue, self.inverse)
        return out

    def _product(self, *arguments: Any) -> Tensor:
        """`lanewise::sparse_conv`, which a frozen layer replaces."""
        features: Tensor = sparse_conv(*arguments)
        return features

    def _pointwise(self, features: Tensor, weight: Tensor, indices: Tensor, *epilogue: Any) -> Tensor:
        # spconv reads this weight's memory as [in, out] without transposing it, and checkpoints were trained so.
        matrix = weight.reshape(self.in_channels, self.out_channels)
        is_traced = is_recorded(indices)
        if features.dtype == torch.float64 or (is_traced and self._leaves_products_to_traces()):
            return apply_epilogue(features @ matrix, *epilogue)
        kernel_map, sites = (identity_map if is_traced else kept_identity_map)(features.shape[0])
        return self._product(features, matrix.T[:, None], kernel_map, sites, *epilogue, False)

    def _leaves_products_to_traces(self) -> bool:
        """What runs a trace has a matrix product of its own."""
        return True

    def _sums(self, features: Tensor, weight: Tensor, data: IndiceData) -> Tensor:
        """The bare convolution, in float64 too, over a map of whose outputs only `kept_rows` may exist."""
        sites, kept = data.indices if self.inverse else data.out_indices, data.kept_rows
        if kept is not None and self.inverse:
            features = features.new_zeros(data.out_indices.shape[0], self.in_channels).index_copy(0, kept, features)
        if features.dtype == torch.float64:
            inputs, outputs, tap = conv_pairs(data.kernel_map)
            inputs, outputs = (outputs, inputs) if self.inverse else (inputs, outputs)
            windows = features.new_zeros(sites.shape[0], math.prod(self.kernel_size), self.in_channels)
            sums = windows.index_put((outputs, tap), features[inputs], accumulate=True).flatten(1) @ weight.flatten(1).T
        else:
            sums = sparse_conv(features, weight, data.kernel_map, sites, None, None, None, False, self.inverse)
        return sums if kept is None or self.inverse else sums.index_select(0, kept)

    def _restore(self, x: SparseConvTensor) -> tuple[Tensor, IndiceData, SparseConvTensor]:
        """For an inverse layer: the features, the map under its key, and a tensor with that map's input sites."""
        x._check_rows(self._op)
        data = x.find_indice_pair(self.indice_key)
        key = f"{self._op}: indice_key {self.indice_key!r}"
        if data is None:
            raise ValueError(f"{key} names no layer that the input went through")
        if data.input_maps is None:
            raise ValueError(f"{key} names a submanifold layer, which has no inverse")
        if data.ksize != self.kernel_size:
            raise ValueError(f"{key} has kernel_size {data.ksize}, but this layer has {self.kernel_size}")
        sites = data.out_indices if data.kept_rows is None else data.out_indices.index_select(0, data.kept_rows)
        out = x.shadow_copy()
        out.indices, out.spatial_shape, out._maps = data.indices, list(data.spatial_shape), data.input_maps
        return x._features_on(sites, f"{key} names a layer whose output had other sites than this input"), data, out


_METHODS = own_methods(SparseConvolution, "forward", "_conv_forward")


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
