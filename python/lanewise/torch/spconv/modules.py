"""The base of sparse modules, and their container."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ._fusion import RELU, apply_epilogue, fold_batch_norm, is_plain
from .core import SparseConvTensor

__all__ = [
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "ToDense",
    "assign_name_for_sparse_modules",
    "is_sparse_conv",
    "is_spconv_module",
]


class SparseModule(nn.Module):
    """`SparseSequential` gives a module of this kind the sparse tensor, and any other only the features."""

    _sparse_unique_name = ""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name

    def _can_fuse(self) -> bool:
        """Whether `_fused` may stand in for a call of this module and of those after it."""
        return False

    def _fused(self, x: SparseConvTensor, norm: tuple[Tensor, Tensor] | None, relu: bool) -> SparseConvTensor:
        raise NotImplementedError


class SparseSequential(SparseModule):
    """Modules in a row, given as arguments, as one `OrderedDict` or by keyword.

    In eval mode a convolution takes over the batch norm and the ReLU that follow it, unless one of them has a hook.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in (*(args[0].items() if named else enumerate(args)), *kwargs.items()):
            self.add(module, str(name))

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ValueError(f"SparseSequential: a module named {name!r} exists already")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int) -> Any:
        return list(self._modules.values())[index]

    def forward(self, input: Any) -> Any:
        pending: list[Any] = list(self._modules.values())
        while pending:
            module = pending.pop(0)
            if not isinstance(input, SparseConvTensor):
                input = module(input)
            elif not is_spconv_module(module):
                input = input.replace_feature(_on_features(module, input.features))
            elif isinstance(module, SparseModule) and module._can_fuse():
                norm = fold_batch_norm(pending[0]) if pending else None
                if norm is not None:
                    pending.pop(0)
                relu = len(pending) > 0 and is_plain(pending[0], RELU)
                if relu:
                    pending.pop(0)
                input = module._fused(input, norm, relu)
            else:
                input = module(input)
        return input


def _on_features(module: nn.Module, features: Tensor) -> Any:
    # Batch norm asks whether its input is empty, which a trace cannot know after a strided layer.
    norm = fold_batch_norm(module) if torch.compiler.is_compiling() else None
    return module(features) if norm is None else apply_epilogue(features, norm[0], norm[1], None, False)


class ToDense(SparseModule):
    """A sparse tensor as [batch, C, *spatial_shape]."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x


class _OnFeatures:
    """Lets a dense module take a sparse tensor too."""

    def forward(self, input: Any) -> Any:
        dense: Any = super()
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(dense.forward(input.features))
        return dense.forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    """Batch norm of a sparse tensor's features, or of a plain tensor."""


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    """The same across processes."""


class SparseReLU(_OnFeatures, nn.ReLU):
    """ReLU of a sparse tensor's features, or of a plain tensor."""


class SparseIdentity(nn.Identity):
    """Returns its input."""


def is_spconv_module(module: nn.Module) -> bool:
    """Whether `SparseSequential` gives it the sparse tensor."""
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


def is_sparse_conv(module: nn.Module) -> bool:
    from .conv import SparseConvolution

    return isinstance(module, SparseConvolution)


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    for name, each in module.named_modules():
        if isinstance(each, SparseModule):
            each._sparse_unique_name = name
