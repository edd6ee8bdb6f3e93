"""The sparse tensor, and what it remembers of the layers that it went through."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils import _pytree

from .._bridge import FLOATS, check, is_recorded
from .._map import conv_pairs, on_sites
from ._sizes import as_size, sized_dense

__all__ = ["Activation", "ConvAlgo", "SparseConvTensor"]


class ConvAlgo(Enum):
    """spconv's choice of GPU kernels. Layers accept any, and compute the same."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


@dataclass(unsafe_hash=True)
class Activation:
    """What a convolution's `act_type` may be, without cumm: its `tensorview.gemm.Activation`, which pickles alike."""

    None_: ClassVar["Activation"]
    ReLU: ClassVar["Activation"]
    Sigmoid: ClassVar["Activation"]
    LeakyReLU: ClassVar["Activation"]

    value: int

    def __getstate__(self) -> int:
        return self.value

    def __setstate__(self, value: int) -> None:
        self.value = value


Activation.None_, Activation.ReLU, Activation.Sigmoid, Activation.LeakyReLU = map(Activation, range(4))


@dataclass(eq=False)
class IndiceData:
    """A kernel map, with what it was built from, under spconv's names. Pickles hold its name and fields."""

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
    out_spatial_shape: list[int] | None = None
    stride: list[int] | None = None
    padding: list[int] | None = None

    def _pairs(self) -> tuple[Tensor, Tensor]:
        """The input and output rows [2, pairs] by tap, and how many each tap has."""
        inputs, outputs, taps = conv_pairs(self.kernel_map)
        if self.kept_rows is not None:
            kept = torch.isin(outputs, self.kept_rows)
            inputs, outputs, taps = inputs[kept], torch.searchsorted(self.kept_rows, outputs[kept]), taps[kept]
        order = (taps * self.indices.shape[0] + inputs).argsort()
        return torch.stack([inputs, outputs])[:, order].int(), taps.bincount(minlength=math.prod(self.ksize))

    @property
    def indice_pairs(self) -> Tensor:
        """[2, taps, inputs]: each tap's input and output rows, and then -1."""
        pairs, counts = self._pairs()
        width: Any = counts.max().clamp(min=self.indices.shape[0])
        used = torch.arange(width) < counts[:, None]
        return pairs.new_full((2, *used.shape), -1).masked_scatter_(used, pairs)

    @property
    def indice_pair_num(self) -> Tensor:
        """Each tap's pairs. spconv counts a submanifold map's only before the centre, since the rest mirror those."""
        counts = self._pairs()[1].int()
        if self.is_subm:
            counts[len(counts) // 2 :] = 0
        return counts


@dataclass(init=False, repr=False, eq=False)
class SparseConvTensor:
    """`features` [N, C] at `indices` [N, 1 + ndim], which are (batch, z, y, x) in a grid of `spatial_shape`.

    The arguments from `grid` on, other than `indice_dict`, serve spconv's GPU kernels and have no effect. It is a
    dataclass and a pytree, as FSDP finds a module's inputs and outputs by one or the other.
    """

    features: Tensor
    indices: Tensor
    spatial_shape: list[int]
    batch_size: int
    indice_dict: dict[Any, IndiceData]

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
        check("SparseConvTensor", any_type=True, features=features)
        check("SparseConvTensor", indices=indices)
        self.features = features
        self.indices = indices
        self.spatial_shape = [as_size(size) for size in spatial_shape]
        self.batch_size = as_size(batch_size)
        self.grid = grid
        self.voxel_num = voxel_num
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.benchmark = benchmark
        # The submanifold maps of the layers that led here, by kernel. A layer gives its result a new dict.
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
    def _features(self) -> Tensor:
        """spconv's own `features` can't be set, so programs set this."""
        return self.features

    @_features.setter
    def _features(self, features: Tensor) -> None:
        self.features = features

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
        sizes = [self.batch_size, *self.spatial_shape]
        if self.features.dtype in FLOATS:
            grid: Tensor = sized_dense(self.features, self.indices, sizes, channels_first)
            return grid
        # The kernel places each row's number, as two digits that float32 holds exactly.
        numbers = torch.arange(self.features.shape[0], device="cpu") + 1
        digits = torch.stack([numbers // 2**16, numbers % 2**16], 1).float()
        high, low = sized_dense(digits, self.indices, sizes, False).long().unbind(-1)
        grid = torch.nn.functional.pad(self.features, (0, 0, 1, 0))[high * 2**16 + low]
        return grid.movedim(-1, 1).contiguous() if channels_first else grid

    def _check_rows(self, op: str) -> None:
        """For plain PyTorch, which would pass over the features that have no site."""
        if not is_recorded(self.indices) and len(self.features) != len(self.indices):
            raise ValueError(
                f"{op}: features has shape {list(self.features.shape)}, but indices has {len(self.indices)} rows"
            )

    def _features_on(self, indices: Tensor, message: str) -> Tensor:
        """The features, for use as the rows of `indices`. Other sites, or another order, raise the message."""
        if indices is self.indices or (not is_recorded(indices) and torch.equal(indices, self.indices)):
            return self.features
        features: Tensor = on_sites(self.features, self.indices, indices, message)
        return features

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self.features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        """Another sparse tensor must have the same sites in the same order."""
        if isinstance(other, SparseConvTensor):
            message = "SparseConvTensor: the terms of + have different sites; add them with functional.sparse_add"
            other = other._features_on(self.indices, message)
        return self.replace_feature(self.features + other)

    def __radd__(self, other: Tensor) -> "SparseConvTensor":
        return self + other


def _from_leaves(values: Iterable[Any], names: list[str]) -> SparseConvTensor:
    x = object.__new__(SparseConvTensor)
    vars(x).update(zip(names, values, strict=True))
    return x


_pytree.register_pytree_node(
    SparseConvTensor,
    lambda x: (list(vars(x).values()), list(vars(x))),
    _from_leaves,
    flatten_with_keys_fn=lambda x: (
        [(_pytree.GetAttrKey(name), value) for name, value in vars(x).items()],
        list(vars(x)),
    ),
)
