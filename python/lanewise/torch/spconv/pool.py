"""Sparse max pooling, with spconv's constructors."""

from .._pool import sparse_max_pool
from ._window import PerAxis, Window
from .core import ConvAlgo, SparseConvTensor

__all__ = ["SparseMaxPool", "SparseMaxPool1d", "SparseMaxPool2d", "SparseMaxPool3d", "SparseMaxPool4d"]


class SparseMaxPool(Window):
    """The maximum of 0 and the active inputs in each window. A `stride` of None is the kernel's size."""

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

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input)
        data, out = self._slide(input)
        # spconv starts each maximum from 0.
        return out.replace_feature(sparse_max_pool(input.features, data.kernel_map, out.indices).relu())


class _SparseMaxPool(SparseMaxPool):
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


class SparseMaxPool1d(_SparseMaxPool):
    ndim = 1


class SparseMaxPool2d(_SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(_SparseMaxPool):
    ndim = 3


class SparseMaxPool4d(_SparseMaxPool):
    ndim = 4
