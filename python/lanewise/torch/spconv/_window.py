"""What convolution and pooling share: a window that slides over the grid, and the kernel map that it gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..._checks import Checks
from .._bridge import check, is_recorded
from ._sizes import sized_map, stacked
from .core import ConvAlgo, IndiceData, SparseConvTensor
from .modules import SparseModule

PerAxis = int | Sequence[int]

_VOXEL_COUNT = "max_num_voxels_during_training"


class Window(SparseModule):
    """A layer never changes its input: the maps that it builds go to its result."""

    # spconv's own pickles of a pooling layer lack these.
    transposed = False
    output_padding: Sequence[int] = ()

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

    @property
    def _op(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "indice_key")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def get_max_num_voxels(self) -> Tensor | None:
        """With `record_voxel_count`, the most rows that the layer has put out."""
        return self._buffers.get(_VOXEL_COUNT)

    def _load_weight_different_layout(self, state_dict: dict[str, Any], prefix: str, *_rest: Any) -> None:
        """A checkpoint may lack the voxel count. spconv's own pickles hold a hook of this name."""
        if _VOXEL_COUNT in self._buffers:
            state_dict.setdefault(prefix + _VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        self._load_weight_different_layout(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _check(self, x: SparseConvTensor) -> None:
        if not isinstance(x, SparseConvTensor):
            raise TypeError(f"{self._op}: input is a {type(x).__name__}, but must be a SparseConvTensor")
        check(self._op, any_type=x.features.dtype == torch.float64, features=x.features)
        check(self._op, indices=x.indices)
        if len(x.spatial_shape) != self.ndim:
            raise ValueError(f"{self._op}: spatial_shape is {x.spatial_shape}, but must have {self.ndim} axes")

    def _build_map(self, x: SparseConvTensor, previous: Tensor | None = None) -> IndiceData:
        shape, zeros = list(x.spatial_shape), [0] * self.ndim
        extra = list(self.output_padding) or zeros
        # Stride and padding have no effect on a submanifold map, and must not keep layers from sharing one.
        steps = [[1] * self.ndim, zeros] if self.subm else [self.stride, self.padding]
        window = [self.kernel_size, *steps, self.dilation, extra]
        kernel_map, out_indices = sized_map(
            x.indices, [x.batch_size, *shape], window, self.subm, self.transposed, previous
        )
        axes = zip(shape, *window, strict=True)
        if self.subm:
            out_shape = shape
        elif self.transposed:
            # spconv leaves the dilation out.
            out_shape = [(n - 1) * s - 2 * p + k + more for n, k, s, p, _, more in axes]
        else:
            out_shape = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d, _ in axes]
        return IndiceData(
            *(kernel_map, x.indices, out_indices, shape, x.batch_size, self.kernel_size, self.dilation, self.subm),
            input_maps=None if self.subm else x._maps,
            out_spatial_shape=out_shape,
            stride=self.stride,
            padding=self.padding,
        )

    def _submanifold_map(self, x: SparseConvTensor, known: IndiceData | None) -> IndiceData:
        if known is None:
            return self._build_map(x)
        # `out_indices` is the map's own copy, so this notices any write. In a trace, the operator compares the values.
        if (
            not is_recorded(x.indices)
            and (known.spatial_shape, known.batch_size) == (list(x.spatial_shape), x.batch_size)
            and torch.equal(known.out_indices, x.indices)
            # The backward pass can't keep a tensor that was made in inference mode.
            and known.kernel_map.is_inference() == torch.is_inference_mode_enabled()
        ):
            return replace(known, indices=x.indices, stride=self.stride, padding=self.padding)
        return self._build_map(x, known.kernel_map)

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
        x._check_rows(self._op)
        self._check_key(x)
        out = x.shadow_copy()
        if self.subm:
            kernel = (*self.kernel_size, *self.dilation)
            data = self._submanifold_map(x, x._maps.get(kernel))
            out._maps = {**x._maps, kernel: data}
        else:
            data = self._build_map(x)
            out.indices, out.spatial_shape, out._maps = data.out_indices, list(data.out_spatial_shape or ()), {}
            if self.transposed and max(self.dilation) > 1:
                self._crop(data, out)
            elif self.indice_key is not None:
                # An inverse layer compares the two.
                data.out_indices = out.indices.clone()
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
        kept_rows = (out.indices[:, 1:] < stacked(out.spatial_shape)).all(1).nonzero()[:, 0]
        out.indices = out.indices.index_select(0, kept_rows)
        data.kept_rows = kept_rows
