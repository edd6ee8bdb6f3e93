"""What convolution and pooling share: a window that slides over the grid, and the kernel map that it gives."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._checks import Checks
from .._bridge import check
from .._map import conv_map
from .core import ConvAlgo, IndiceData, SparseConvTensor
from .modules import SparseModule

PerAxis = int | Sequence[int]

_VOXEL_COUNT = "max_num_voxels_during_training"


def _exporting() -> bool:
    """Whether this very code is running on a trace's stand-in tensors. The compiler only reads it."""
    return torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling()


def _version(indices: Tensor) -> int | None:
    """A count of the in-place writes to `indices`, if a trace is running that keeps one."""
    return indices._version if _exporting() and not indices.is_inference() else None


class Window(SparseModule):
    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        *,
        subm: bool,
        indice_key: str | None,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
        transposed: bool = False,
        output_padding: PerAxis = 0,
    ) -> None:
        super().__init__(name)
        self._op = type(self).__name__
        per_axis = Checks(self._op).integers
        self.ndim = ndim
        self.kernel_size = list(per_axis("kernel_size", kernel_size, ndim, 1))
        self.stride = list(per_axis("stride", stride, ndim, 1))
        self.padding = list(per_axis("padding", padding, ndim, 0))
        self.dilation = list(per_axis("dilation", dilation, ndim, 1))
        self.output_padding = list(per_axis("output_padding", output_padding, ndim, 0))
        self.subm = subm
        self.transposed = transposed
        self.indice_key = indice_key
        self.algo = ConvAlgo.Native if algo is None else algo
        self.record_voxel_count = record_voxel_count and not subm
        if self.record_voxel_count:
            self.register_buffer(_VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "indice_key")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def get_max_num_voxels(self) -> Tensor | None:
        """With `record_voxel_count`, the most rows that the layer has put out."""
        return self._buffers.get(_VOXEL_COUNT)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if self.record_voxel_count:
            state_dict.setdefault(prefix + _VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]

    def _check(self, x: SparseConvTensor) -> None:
        if not isinstance(x, SparseConvTensor):
            raise TypeError(f"{self._op}: input is a {type(x).__name__}, but must be a SparseConvTensor")
        check(self._op, features=x.features, indices=x.indices)
        if len(x.spatial_shape) != self.ndim:
            raise ValueError(f"{self._op}: spatial_shape is {x.spatial_shape}, but must have {self.ndim} axes")

    def _build_map(self, x: SparseConvTensor, previous: Tensor | None = None) -> IndiceData:
        shape = list(x.spatial_shape)
        window = (self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding)
        kernel_map, out_indices = conv_map(
            x.indices, shape, *window, x.batch_size, self.subm, self.transposed, previous
        )
        return IndiceData(
            kernel_map,
            x.indices,
            out_indices,
            shape,
            x.batch_size,
            self.kernel_size,
            self.dilation,
            self.subm,
            None if self.subm else x._maps,
            None,
            _version(x.indices),
        )

    def _shared_map(self, x: SparseConvTensor) -> IndiceData:
        """A submanifold map is reused, with or without a key, only if the indices are known not to have changed."""
        key = (*self.kernel_size, *self.dilation)
        known = x._maps.get(key)
        previous = None
        if known is not None and known.spatial_shape == list(x.spatial_shape) and known.batch_size == x.batch_size:
            if not torch.compiler.is_compiling():
                # `out_indices` is the map's own copy, so this also notices a write through `.data` or NumPy.
                if known.out_indices.dtype == x.indices.dtype and torch.equal(known.out_indices, x.indices):
                    return known
            elif known.version is not None and known.indices is x.indices and known.version == _version(x.indices):
                return known
            # A compiled graph sees neither values nor writes, so the operator compares them when it runs.
            previous = known.kernel_map
        x._maps[key] = self._build_map(x, previous)
        return x._maps[key]

    def _out_shape(self, spatial_shape: list[int]) -> list[int]:
        axes = zip(
            spatial_shape, self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding, strict=True
        )
        if self.transposed:
            # spconv leaves the dilation out.
            return [(n - 1) * s - 2 * p + k + extra for n, k, s, p, _, extra in axes]
        return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d, _ in axes]

    def _check_key(self, x: SparseConvTensor) -> None:
        known = x.find_indice_pair(self.indice_key)
        if known is None:
            return
        taken = f"{self._op}: indice_key {self.indice_key!r} is taken"
        if not (self.subm and known.is_subm):
            raise ValueError(f"{taken}, and only submanifold layers share a key")
        if known.ksize != self.kernel_size or known.dilation != self.dilation:
            raise ValueError(
                f"{taken} by kernel_size {known.ksize} and dilation {known.dilation}, "
                f"but this layer has {self.kernel_size} and {self.dilation}"
            )

    def _slide(self, x: SparseConvTensor) -> tuple[IndiceData, SparseConvTensor]:
        """The layer's map, and a tensor with the output's sites whose features the caller has yet to replace."""
        self._check_key(x)
        out = x.shadow_copy()
        if self.subm:
            if _exporting() and type(x.indices) is Tensor:
                # Real indices belong to a tensor that outlives the trace, and must not be left with a stand-in map.
                out._maps = dict(x._maps)
            data = self._shared_map(out)
        else:
            data = self._build_map(x)
            out.indices, out.spatial_shape, out._maps = data.out_indices, self._out_shape(x.spatial_shape), {}
            if self.transposed and max(self.dilation) > 1:
                self._crop(data, out)
            if self.record_voxel_count:
                getattr(self, _VOXEL_COUNT).clamp_(min=out.indices.shape[0])
        if self.indice_key is not None:
            out.indice_dict = {**x.indice_dict, self.indice_key: data}
        return data, out

    def _crop(self, data: IndiceData, out: SparseConvTensor) -> None:
        """Drops the sites that a dilated transposed layer reaches beyond spconv's smaller grid."""
        for axis, size in enumerate(out.spatial_shape):
            if size < 1:
                raise ValueError(f"{self._op}: axis {axis} of the output has size {size}, but must have at least 1")
        kept_rows = (out.indices[:, 1:] < out.indices.new_tensor(out.spatial_shape)).all(1).nonzero()[:, 0]
        out.indices = out.indices.index_select(0, kept_rows)
        data.kept_rows = kept_rows
