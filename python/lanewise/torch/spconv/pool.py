"""Sparse pooling, with spconv's constructors."""

import torch
from torch import Tensor

from .._map import conv_pairs
from .._pool import at_maxima, sparse_max_pool
from ._window import PerAxis, Window
from .core import ConvAlgo, SparseConvTensor
from .modules import SparseModule

__all__ = [
    "SparseAvgPool",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


def _means(op: str, values: Tensor, groups: Tensor, count: int) -> Tensor:
    """0 for an empty group. In float32 a long sum would drift."""
    if not values.is_floating_point():
        raise TypeError(f"{op}: features is {values.dtype}; convert it with features.float()")
    wide = values.double()
    sums = wide.new_zeros(count, values.shape[1]).index_add(0, groups, wide)
    sizes = groups.new_zeros(count).index_add(0, groups, torch.ones_like(groups))
    return (sums / sizes.clamp(min=1)[:, None]).to(values.dtype)


class _Pool(Window):
    """A `stride` of None is the kernel's size."""

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: str | None = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = (kernel_size, kernel_size if stride is None else stride, padding, dilation)
        super().__init__(
            ndim, *window, subm=subm, indice_key=indice_key, algo=algo, record_voxel_count=record_voxel_count, name=name
        )


class SparseMaxPool(_Pool):
    """The maximum of the active inputs in each window, and of 0, from which spconv starts."""

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input)
        data, out = self._slide(input)
        if input.features.dtype != torch.float64:
            return out.replace_feature(sparse_max_pool(input.features, data.kernel_map, out.indices).relu())
        inputs, outputs, _ = conv_pairs(data.kernel_map)
        values = input.features[inputs]
        return out.replace_feature(at_maxima(values, values, outputs, out.indices.shape[0]).relu())


class SparseAvgPool(_Pool):
    """The mean of the active inputs in each window."""

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input)
        data, out = self._slide(input)
        inputs, outputs, _ = conv_pairs(data.kernel_map)
        return out.replace_feature(_means(self._op, input.features[inputs], outputs, out.indices.shape[0]))


class _OfFixedAxes(_Pool):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        super().__init__(self.ndim, *window, indice_key, False, algo, record_voxel_count, name)


class SparseMaxPool1d(_OfFixedAxes, SparseMaxPool):
    ndim = 1


class SparseMaxPool2d(_OfFixedAxes, SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(_OfFixedAxes, SparseMaxPool):
    ndim = 3


class SparseMaxPool4d(_OfFixedAxes, SparseMaxPool):
    ndim = 4


class SparseAvgPool1d(_OfFixedAxes, SparseAvgPool):
    ndim = 1


class SparseAvgPool2d(_OfFixedAxes, SparseAvgPool):
    ndim = 2


class SparseAvgPool3d(_OfFixedAxes, SparseAvgPool):
    ndim = 3


class SparseGlobalMaxPool(SparseModule):
    """The maximum over each batch item's sites, as [batch, C]; 0 where it has none."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        input._check_rows("SparseGlobalMaxPool")
        return at_maxima(input.features, input.features, input.indices[:, 0].long(), input.batch_size)


class SparseGlobalAvgPool(SparseModule):
    """The mean over each batch item's sites, as [batch, C]; 0 where it has none."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        input._check_rows("SparseGlobalAvgPool")
        return _means("SparseGlobalAvgPool", input.features, input.indices[:, 0].long(), input.batch_size)
