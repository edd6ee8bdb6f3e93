"""Decoding and suppression, with no branch on a value or on a number of boxes, as a trace needs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...torch import box_nms


class Boxes(NamedTuple):
    boxes: Tensor  # [N, 7 or more]: x, y, z, three sizes, the heading, and any velocity
    scores: Tensor
    labels: Tensor

    @staticmethod
    def joined(parts: Sequence["Boxes"]) -> "Boxes":
        return Boxes(*map(torch.cat, zip(*parts, strict=True)))

    def at(self, rows: Tensor) -> "Boxes":
        return Boxes(*(each.index_select(0, rows) for each in self))

    def where(self, mask: Tensor) -> "Boxes":
        return self.at(mask.nonzero()[:, 0])

    def within(self, limits: Sequence[float]) -> Tensor:
        """Which have their centre from the first three limits to the last three."""
        low, high = torch.tensor(limits, dtype=torch.float32).view(2, 3)
        return torch.all((self.boxes[:, :3] >= low) & (self.boxes[:, :3] <= high), 1)

    def suppressed(self, threshold: float, most: int | None, *, by_label: bool = False) -> "Boxes":
        from_above, labels = self.boxes[:, [0, 1, 3, 4, 6]], self.labels if by_label else None
        return self.at(box_nms(from_above, self.scores, threshold, labels=labels, max_keep=most))


def first(count: int | None, mask: Tensor) -> Tensor:
    """The mask with only its first `count` true entries."""
    return mask if count is None else mask & (mask.long().cumsum(0) <= count)


def best(count: int, scores: Tensor) -> Tensor:
    """The rows of the highest scores, best first."""
    return scores.topk(min(count, scores.shape[0])).indices


def peaks(count: int, heatmap: Tensor, maps: Sequence[Tensor], cell: Sequence[float], origin: Sequence[float]) -> Boxes:
    """CenterPoint's candidates, best first, from logits [1, classes, H, W].

    The channels of `maps` are an offset in x and y, z, three logarithms of sizes, a sine, a cosine, and any velocity.
    """
    height, width = heatmap.shape[2:]
    scores = heatmap.flatten().sigmoid()
    rows = best(count, scores)
    pixels = rows % (height * width)
    values = torch.cat([each.reshape(-1, height * width).index_select(1, pixels) for each in maps]).T
    corners = torch.stack([pixels % width, pixels // width], 1)
    step, start = (torch.tensor([float(x), float(y)]) for x, y, *_ in (cell, origin))
    centres, headings = (corners + values[:, :2]) * step + start, torch.atan2(values[:, 6:7], values[:, 7:8])
    boxes = torch.cat([centres, values[:, 2:3], values[:, 3:6].exp(), headings, values[:, 8:]], 1)
    return Boxes(boxes, scores[rows], rows // (height * width))
