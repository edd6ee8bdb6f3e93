"""Inputs and models that the tests of the spconv drop-in share."""

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from lanewise.torch import spconv

SHAPE = (7, 8, 9)


def voxels(rows=60, channels=4, shape=SHAPE, seed=0):
    """Features, and distinct int32 indices in no order, in a batch of 2."""
    generator = torch.Generator().manual_seed(seed)
    sites = torch.ones(2, *shape).nonzero().int()
    indices = sites[torch.randperm(len(sites), generator=generator)[:rows]]
    return torch.randn(len(indices), channels, generator=generator), indices


def sparse(rows=60, channels=4, shape=SHAPE, seed=0):
    return spconv.SparseConvTensor(*voxels(rows, channels, shape, seed), shape, 2)


def densified(features, indices, shape, batch_size=2):
    """`dense()` in plain PyTorch."""
    grid = features.new_zeros(batch_size, *shape, features.shape[1])
    return grid.index_put(tuple(indices.long().T), features).movedim(-1, 1)


def norm(channels):
    module = nn.BatchNorm1d(channels)
    for value in (module.weight, module.bias, module.running_mean, module.running_var):
        nn.init.uniform_(value, 0.2, 1.5)
    return module


class UNet(nn.Module):
    """Every kind of layer, and a batch norm that follows no convolution."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = spconv.SparseSequential(
            *(spconv.SubMConv3d(4, 8, 3), norm(8), nn.ReLU(), spconv.SubMConv3d(8, 8, 3)),
            *(spconv.SparseConv3d(8, 6, 3, 2, 1, indice_key="down"), norm(6), nn.ReLU(), norm(6)),
            *(spconv.SubMConv3d(6, 6, 3), spconv.SubMConv3d(6, 5, 1), norm(5), spconv.SubMConv3d(5, 5, 3)),
            *(spconv.SparseInverseConv3d(5, 4, 3, "down"), nn.ReLU(), spconv.SubMConv3d(4, 4, 3)),
            *(spconv.SparseMaxPool3d(2), spconv.SparseConvTranspose3d(4, 3, 2, 2, dilation=2), spconv.ToDense()),
        )

    def forward(self, features, indices):
        return self.layers(spconv.SparseConvTensor(features, indices, SHAPE, 2))


class Calls(TorchDispatchMode):
    """Records the operators that run."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((func.name(), args))
        return func(*args, **(kwargs or {}))

    def count(self, part):
        return sum(part in name for name, _ in self.calls)

    def submanifold_maps(self):
        return sum(args[8] for name, args in self.calls if name == "lanewise::conv_map")
