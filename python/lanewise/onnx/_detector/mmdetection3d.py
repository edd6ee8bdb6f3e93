"""mmdetection3d's detectors. A box's z is its bottom, and labels count from 0."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .boxes import Boxes, best, first, peaks
from .detector import Detector, require, require_class

_PARTS = "voxel_encoder", "middle_encoder", "backbone", "neck", "bbox_head"


class Mmdetection3d(Detector):
    def __init__(self, model: Any, columns: int) -> None:
        super().__init__()
        kind = require_class("the detector", model, "VoxelNet", "MVXFasterRCNN", "CenterPoint")
        require("with_img_backbone", getattr(model, "with_img_backbone", False), False)
        require("data_preprocessor.voxel", model.data_preprocessor.voxel, True)
        require("data_preprocessor.voxel_type", model.data_preprocessor.voxel_type, "hard")
        grid = model.data_preprocessor.voxel_layer
        self.voxel_size, self.point_range = grid.voxel_size, grid.point_cloud_range
        self.max_points, self.max_voxels = grid.max_num_points, grid.max_voxels[1]
        parts: list[Any] = [getattr(model, name if kind == "VoxelNet" else f"pts_{name}", None) for name in _PARTS]
        self.voxel_encoder, self.middle_encoder, self.backbone, self.neck, self.head = parts

        head, self.anchors = self.head, None
        has_centres = require_class("the head", head, "Anchor3DHead", "CenterHead") == "CenterHead"
        voxel = torch.ones(1, self.max_points, columns), torch.zeros(1, 4).int(), torch.ones(1).int()
        try:
            predictions = self.predictions(*voxel)
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"export_detector: points has {columns} columns, and the model fails: {error}") from error
        if has_centres:
            require_class("bbox_coder", head.bbox_coder, "CenterPointBBoxCoder")
            require_class("separate_head", head.task_heads[0], "SeparateHead")
            require("norm_bbox", head.norm_bbox, True)
            require("test_cfg.nms_type", head.test_cfg["nms_type"], "rotate")
        else:
            require("loss_cls.use_sigmoid", head.use_sigmoid_cls, True)
            require("use_direction_classifier", head.use_direction_classifier, True)
            require("test_cfg.use_rotate_nms", head.test_cfg["use_rotate_nms"], True)
            # Their generator does not trace.
            self.anchors = head.prior_generator.grid_anchors([each.shape[2:] for each in predictions[0]], device="cpu")

    def prepare(self, points: Tensor) -> Tensor:
        """As `PointsRangeFilter`, which also drops a point that lies on a lower limit."""
        low, high = torch.tensor(self.point_range, dtype=torch.float32).view(2, 3)
        return points[((points[:, :3] > low) & (points[:, :3] < high)).all(1)]

    def predictions(self, voxels: Tensor, sites: Tensor, counts: Tensor) -> Any:
        maps = self.backbone(self.middle_encoder(self.voxel_encoder(voxels, counts, sites), sites, 1))
        return self.head(maps if self.neck is None else self.neck(maps))

    def detect(self, voxels: Tensor, sites: Tensor, counts: Tensor) -> list[Boxes]:
        predictions = self.predictions(voxels, sites, counts)
        if self.anchors is None:
            return list(_from_centres(self.head, predictions))
        levels = [_from_anchors(self.head, *level) for level in zip(self.anchors, *predictions, strict=True)]
        found, config = Boxes.joined(levels), self.head.test_cfg
        found = found.where(found.scores > config.get("score_thr", 0))
        return [found.suppressed(config["nms_thr"], config["max_num"], by_label=True)]


def _from_anchors(head: Any, anchors: Tensor, *maps: Tensor) -> Boxes:
    """Each of a level's best anchors, once for each class."""
    anchors = anchors.reshape(-1, head.box_code_size)
    logits, deltas, directions = (each.permute(0, 2, 3, 1).reshape(anchors.shape[0], -1) for each in maps)
    scores, count = logits.sigmoid(), head.test_cfg.get("nms_pre", -1)
    rows = best(count if count > 0 else anchors.shape[0], scores.amax(1))
    boxes = head.bbox_coder.decode(anchors[rows], deltas[rows])
    # The regression gives the heading up to half a turn, and the classifier says which half.
    half_turns = (
        directions[rows].argmax(1) - ((boxes[:, 6] - head.dir_offset) / math.pi + head.dir_limit_offset).floor()
    )
    boxes[:, 6] += half_turns * math.pi
    classes = scores.shape[1]
    return Boxes(boxes.repeat(classes, 1), scores[rows].T.flatten(), torch.arange(classes * len(rows)) // len(rows))


def _from_centres(head: Any, tasks: Any) -> Iterator[Boxes]:
    coder, config = head.bbox_coder, head.test_cfg
    cell = [size * coder.out_size_factor for size in coder.voxel_size]
    for task, (maps, *_) in enumerate(tasks):
        parts = [maps[name] for name in ("reg", "height", "dim", "rot", "vel") if name != "vel" or name in maps]
        found = peaks(coder.max_num, maps["heatmap"], parts, cell, coder.pc_range)
        wanted = found.within(coder.post_center_range) & (found.scores >= config["score_threshold"])
        if coder.score_threshold:
            wanted &= found.scores > coder.score_threshold
        found = found.where(first(config["pre_max_size"], wanted)).suppressed(
            config["nms_thr"], config["post_max_size"]
        )
        boxes, scores, labels = found.where(found.within(config["post_center_limit_range"]))
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:3] - boxes[:, 5:6] / 2, boxes[:, 3:]], 1)
        yield Boxes(boxes, scores, labels + sum(head.num_classes[:task]))
