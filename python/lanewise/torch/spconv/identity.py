"""spconv's own identity module."""

from typing import Any

from torch import nn

__all__ = ["Identity"]


class Identity(nn.Identity):
    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size
