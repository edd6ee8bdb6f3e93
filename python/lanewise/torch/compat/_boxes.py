"""Overlaps, suppression and pooling in boxes, as OpenPCDet's and mmcv's CUDA kernels define them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .._boxes import box_nms, box_overlap, points_in_boxes
from .._gather import gather_sum
from .._pool import at_maxima
from ._tensors import check_indices, check_shape, fill, ranks


def _from_above(name: str, boxes: Tensor) -> Tensor:
    if boxes.dim() != 2 or boxes.shape[1] < 7:
        raise ValueError(f"{name} has shape {list(boxes.shape)}, but must be [boxes, 7]")
    return boxes.detach()[:, [0, 1, 3, 4, 6]].float()


def overlap(measure: str, aligned: bool, boxes_a: Tensor, boxes_b: Tensor, out: Tensor) -> None:
    a, b = _from_above("boxes_a", boxes_a), _from_above("boxes_b", boxes_b)
    fill("the result's tensor", out, box_overlap(a, b, measure=measure, aligned=aligned))


def share_of(areas: Tensor, boxes: Tensor) -> Tensor:
    """Shared areas over those of boxes [..., 5]."""
    return (areas / (boxes[..., 2] * boxes[..., 3])).where(areas > 0, 0)


def suppress(upright: bool, boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """The boxes come best first. Returns how many rows it put into `keep`."""
    flat = _from_above("boxes", boxes)
    if upright:
        flat[:, 4] = 0
    kept = box_nms(flat, flat.new_zeros(len(flat)), threshold)
    fill("keep", keep[: len(kept)], kept)
    return len(kept)


@dataclass(frozen=True)
class Inside:
    """The operators that ask which points a box holds, for one framework's idea of a box."""

    margin: float = 0  # around its four sides
    z_at_bottom: bool = False

    def _find(self, points: Tensor, boxes: Tensor, mask: bool) -> Tensor:
        check_shape("points", points, "points", 3)
        check_shape("boxes", boxes, "boxes", 7)
        boxes = boxes.detach().float().clone()
        boxes[:, 3:5] += 2 * self.margin
        if self.z_at_bottom:
            boxes[:, 2] += boxes[:, 5] / 2
        return points_in_boxes(points.float(), boxes, mask=mask)

    def first(self, boxes: Tensor, points: Tensor, out: Tensor) -> None:
        for cloud, its_boxes, found in zip(points, boxes, out, strict=True):
            fill("box_idxs_of_pts", found, self._find(cloud, its_boxes, False))

    def every(self, boxes: Tensor, points: Tensor, out: Tensor) -> None:
        for cloud, its_boxes, found in zip(points, boxes, out, strict=True):
            fill("box_idxs_of_pts", found, self._find(cloud, its_boxes, True))

    def by_box(self, boxes: Tensor, points: Tensor, out: Tensor) -> None:
        fill("point_indices", out, self._find(points, boxes, True).T)

    def _pairs(self, points: Tensor, boxes: Tensor) -> tuple[Tensor, ...]:
        """Each box with each of its points, in that order."""
        return self._find(points, boxes, True).T.nonzero().unbind(1)

    def pool_points(self, xyz: Tensor, boxes: Tensor, features: Tensor, out: Tensor, is_empty: Tensor) -> None:
        """A box's first points with their features, repeated in turn if they are too few."""
        check_shape("boxes", boxes, len(xyz), out.shape[1], 7)
        check_shape("features", features, *xyz.shape[:2], "channels")
        for item, (points, its_boxes) in enumerate(zip(xyz, boxes, strict=True)):
            box, rows = self._pairs(points, its_boxes)
            counts = box.bincount(minlength=len(its_boxes))
            used, starts = counts > 0, counts.cumsum(0) - counts
            taken = rows[starts[used, None] + torch.arange(out.shape[2]) % counts[used, None]]
            out[item, used] = torch.cat([points, features[item]], 1)[taken].detach().to(out.dtype)
            is_empty[item, ~used] = 1

    def pool_cells(
        self, rois: Tensor, pts: Tensor, features: Tensor, argmax: Tensor, lists: Tensor, out: Tensor, pool_method: int
    ) -> None:
        """The maximum (0) or the mean (1) in each cell of a box. A cell lists its count, then its first points."""
        check_shape("features", features, len(pts), "channels")
        box, rows = self._pairs(pts, rois)
        own, shape = rois.detach().float()[box], torch.tensor(lists.shape[1:4])
        dx, dy, dz = (pts.detach().float()[rows] - own[:, :3]).T
        cos, sin, sizes = own[:, 6].cos(), own[:, 6].sin(), own[:, 3:6]
        corner = sizes * torch.tensor([0.5, 0.5, 0 if self.z_at_bottom else 0.5])
        local = torch.stack([dx * cos + dy * sin, dy * cos - dx * sin, dz], 1) + corner
        x, y, z = (local / (sizes / shape)).long().clamp(0 * shape, shape - 1).T
        cells, order = (((box * shape[0] + x) * shape[1] + y) * shape[2] + z).sort(stable=True)
        rank = ranks(cells)
        kept = rank < lists.shape[4] - 1
        cells, rank, rows = cells[kept], rank[kept], rows[order[kept]]
        used, groups, counts = cells.unique_consecutive(return_inverse=True, return_counts=True)

        lists, out, values = lists.flatten(0, 3), out.flatten(0, 3), features.detach().float()
        lists[cells, rank + 1], lists[used, 0] = rows.int(), counts.int()
        if pool_method == 1:
            out[used] = (gather_sum(values, rows, groups, num_targets=len(used)) / counts[:, None]).to(out.dtype)
            return
        # Neither NaN nor -inf is ever a maximum.
        scores = values[rows].nan_to_num(-math.inf, math.inf, -math.inf)
        best = at_maxima(rows[:, None].where(scores > -math.inf, -1), scores, groups, len(used))
        argmax.fill_(-1).flatten(0, 3)[used] = best.int()
        out[used] = values.gather(0, best.clamp(min=0)).to(out.dtype).where(best >= 0, out[used])


def cells_gradient(lists: Tensor, argmax: Tensor, grad_out: Tensor, grad: Tensor, pool_method: int) -> None:
    used = lists[..., 0] > 0
    lists, grad_out = lists[used], grad_out[used].float()
    if pool_method == 1:
        cells, places = (torch.arange(1, lists.shape[1]) <= lists[:, :1]).nonzero().T
        grad += gather_sum(grad_out / lists[:, :1], cells, lists[cells, places + 1], num_targets=len(grad))
    else:
        rows = argmax[used].long()
        check_indices("argmax", rows, len(grad), least=-1)
        grad.scatter_add_(0, rows.clamp(min=0), grad_out.where(rows >= 0, 0).to(grad.dtype))
