"""A drop-in for `spconv.pytorch` 2.3 on the CPU: the same constructors, state dicts and results."""

from . import constants, conv, core, modules, pool, utils
from ._layouts import convert_state_dict, convert_weight
from .conv import (
    SparseConv1d,
    SparseConv2d,
    SparseConv3d,
    SparseConv4d,
    SparseConvTranspose1d,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseConvTranspose4d,
    SparseInverseConv1d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SparseInverseConv4d,
    SubMConv1d,
    SubMConv2d,
    SubMConv3d,
    SubMConv4d,
)
from .core import ConvAlgo, SparseConvTensor
from .modules import SparseBatchNorm, SparseIdentity, SparseModule, SparseReLU, SparseSequential, ToDense
from .pool import SparseMaxPool1d, SparseMaxPool2d, SparseMaxPool3d, SparseMaxPool4d

# The release of spconv that this stands in for. Frameworks choose their code paths by it.
__version__ = "2.3.8"

__all__ = [
    "ConvAlgo",
    "SparseBatchNorm",
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTensor",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseIdentity",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
    "ToDense",
    "constants",
    "conv",
    "convert_state_dict",
    "convert_weight",
    "core",
    "modules",
    "pool",
    "utils",
]
