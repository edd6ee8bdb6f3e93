"""What a framework's module has to give, and how it refuses a setting."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...torch import voxelize
from ...torch._frozen.canvas import Canvases
from .boxes import Boxes


def require(name: str, value: object, *honoured: object) -> None:
    if value not in honoured:
        raise ValueError(f"export_detector: {name} is {value}, but must be {' or '.join(map(str, honoured))}")


def require_class(name: str, value: object, *honoured: str) -> str:
    """A subclass is refused, since it may predict in a way of its own."""
    require(name, type(value).__name__, *honoured)
    return type(value).__name__


class Detector(nn.Module):
    """It is made of a copy from `sparsify`, which it may change, and the number of a point's columns."""

    voxel_size: Sequence[float]
    point_range: Sequence[float]
    max_points: int
    max_voxels: int

    def prepare(self, points: Tensor) -> Tensor:
        """What the framework's test pipeline hands to voxelization."""
        raise NotImplementedError

    def detect(self, voxels: Tensor, sites: Tensor, counts: Tensor) -> list[Boxes]:
        """The result of each head."""
        raise NotImplementedError

    def forward(self, points: Tensor) -> tuple[Tensor, ...]:
        grid = self.voxel_size, self.point_range, self.max_points, self.max_voxels
        voxels, coors, counts = voxelize(self.prepare(points), *grid)
        with Canvases():
            found = Boxes.joined(self.detect(voxels, F.pad(coors, (1, 0)), counts))
        # A network's biases alone can pass for boxes.
        return tuple(found.where(torch.full_like(found.labels, voxels.shape[0]) > 0))
