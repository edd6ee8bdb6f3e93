"""Weights of older checkpoints, in today's layout.

The caller names the layout, since shapes cannot tell: [3, 3, 3, 16, 16] fits both old ones.
"""

import copy
from collections.abc import MutableMapping
from typing import Literal, TypeVar

from torch import Tensor, nn

from .conv import SparseConvolution

# In spconv's letters, RS is the kernel, C the input channels and K the output channels.
Layout = Literal["RSCK", "RSKC"]
StateDict = TypeVar("StateDict", bound=MutableMapping[str, Tensor])


def convert_weight(weight: Tensor, layout: Layout, *, conv1x1: bool = False) -> Tensor:
    """An older weight as [out_channels, *kernel_size, in_channels].

    "RSCK" is [*kernel_size, in, out]: spconv 1.x, mmcv and mx_driving. "RSKC" is [*kernel_size, out, in]: the native
    algorithm of spconv 2.0 and 2.1. `conv1x1` is the layer's attribute of that name. Such a layer reads its weight's
    memory as [in, out] in every version, so only the shape changes.
    """
    if layout not in ("RSCK", "RSKC"):
        raise ValueError(f"convert_weight: layout is {layout!r}, but must be 'RSCK' or 'RSKC'")
    if weight.dim() < 3:
        raise ValueError(f"convert_weight: weight has shape {list(weight.shape)}, but must have at least 3 axes")
    moved = weight.movedim(-1 if layout == "RSCK" else -2, 0)
    return weight.reshape(moved.shape) if conv1x1 else moved.contiguous()


def convert_state_dict(model: nn.Module, state_dict: StateDict, layout: Layout) -> StateDict:
    """A copy of `state_dict` in which the weights of `model`'s sparse convolutions went through `convert_weight`."""
    result = copy.copy(state_dict)
    for name, module in model.named_modules(remove_duplicate=False):
        key = f"{name}.weight" if name else "weight"
        if isinstance(module, SparseConvolution) and key in result:
            result[key] = convert_weight(state_dict[key], layout, conv1x1=module.conv1x1)
            if result[key].shape != module.weight.shape:
                raise ValueError(
                    f"convert_state_dict: {key} has shape {list(state_dict[key].shape)}, "
                    f"which is not {layout} for a layer whose weight is {list(module.weight.shape)}"
                )
    return result
