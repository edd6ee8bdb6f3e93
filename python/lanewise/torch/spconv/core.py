"""The sparse tensor, and what it remembers of the layers that it went through."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from .._bridge import check
from .._dense import to_dense

__all__ = ["ConvAlgo", "SparseConvTensor"]


class ConvAlgo(Enum):
    """spconv's choice of GPU kernels. Layers accept any, and compute the same."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


@dataclass(eq=False)
class IndiceData:
    """A kernel map, with what it was built from. Only the layers read it, but pickles hold its name and fields."""

    kernel_map: Tensor
    indices: Tensor
    out_indices: Tensor
    spatial_shape: list[int]
    batch_size: int
    ksize: list[int]
    dilation: list[int]
    is_subm: bool
    # The submanifold maps of `indices`, which an inverse layer hands back.
    input_maps: dict[Any, "IndiceData"] | None = None
    # The rows of `out_indices` that the layer kept, if not all.
    kept_rows: Tensor | None = None
    # While exporting, the number of in-place writes that `indices` had seen.
    version: int | None = None


def _size(value: Any) -> Any:
    """Frameworks pass NumPy integers and one-element tensors. A traced size stays symbolic."""
    return value if isinstance(value, (int, torch.SymInt)) else int(value)


class SparseConvTensor:
    """`features` [N, C] at `indices` [N, 1 + ndim], which are (batch, z, y, x) in a grid of `spatial_shape`.

    The arguments from `grid` on, other than `indice_dict`, serve spconv's GPU kernels and have no effect.
    """

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Iterable[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        check("SparseConvTensor", features=features, indices=indices)
        self.features = features
        self.indices = indices
        self.spatial_shape: list[int] = [_size(size) for size in spatial_shape]
        self.batch_size: int = _size(batch_size)
        self.grid = grid
        self.voxel_num = voxel_num
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.benchmark = benchmark
        # Submanifold maps by kernel, shared by the tensors that derive from this one and keep its sites.
        self._maps: dict[Any, IndiceData] = {}

        if features.dim() != 2:
            raise ValueError(f"SparseConvTensor: features has shape {list(features.shape)}, but must be [N, channels]")
        if indices.dim() != 2 or indices.shape[1] != 1 + len(self.spatial_shape):
            raise ValueError(
                f"SparseConvTensor: indices has shape {list(indices.shape)}, but must be "
                f"[N, {1 + len(self.spatial_shape)}] for spatial_shape {self.spatial_shape}"
            )

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The sites of x [batch, *spatial_shape, C] at which some channel is not zero."""
        active = (x != 0).any(-1)
        return cls(x[active], active.nonzero().int(), x.shape[1:-1], x.shape[0])

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def find_indice_pair(self, key: str | None) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """A tensor with the same sites and maps, and other features."""
        result = SparseConvTensor(
            feature, self.indices, self.spatial_shape, self.batch_size, self.grid, self.voxel_num, self.indice_dict
        )
        result._maps = self._maps
        return result

    def shadow_copy(self) -> "SparseConvTensor":
        return self.replace_feature(self.features)

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        return SparseConvTensor(
            self.features[valid_indices], self.indices[valid_indices], self.spatial_shape, self.batch_size
        )

    def dense(self, channels_first: bool = True) -> Tensor:
        """A contiguous [batch, C, *spatial_shape], or [batch, *spatial_shape, C]."""
        result: Tensor = to_dense(self.features, self.indices, self.spatial_shape, self.batch_size, channels_first)
        return result

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self.features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        """Adds row to row, so both must have the same sites in the same order."""
        return self.replace_feature(self.features + (other.features if isinstance(other, SparseConvTensor) else other))

    def __radd__(self, other: Tensor) -> "SparseConvTensor":
        return self + other
