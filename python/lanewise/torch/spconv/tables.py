"""Modules that take or give a list of sparse tensors."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from .core import SparseConvTensor
from .functional import sparse_add
from .modules import SparseModule

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


class _Merge(SparseModule):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size

    def _aligned(self, input: Sequence[SparseConvTensor]) -> list[Tensor]:
        message = f"{type(self).__name__}: the inputs have different sites; AddTableMisaligned can add such"
        return [each._features_on(input[0].indices, message) for each in input]


class JoinTable(_Merge):
    """Concatenates the channels of tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(self._aligned(input), 1))


class AddTable(_Merge):
    """Adds tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(reduce(torch.add, self._aligned(input)))


class AddTableMisaligned(_Merge):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(SparseModule):
    """Gives its input to each of its modules, and returns their results."""

    def forward(self, input: Any) -> list[Any]:
        modules: Any = self._modules.values()
        return [module(input) for module in modules]

    def add(self, module: nn.Module) -> "ConcatTable":
        self.add_module(str(len(self._modules)), module)
        return self

    def input_spatial_size(self, out_size: Any) -> Any:
        first: Any = self._modules["0"]
        return first.input_spatial_size(out_size)
