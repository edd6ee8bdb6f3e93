"""OpenPCDet's detectors. A box's z is its centre, and labels count from 1."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .boxes import Boxes, best, first, peaks
from .detector import Detector, require, require_class

_CROP, _VOXELIZE = "mask_points_and_boxes_outside_range", "transform_points_to_voxels"
_UNHONOURED = "OUTPUT_RAW_SCORE", "USE_IOU_TO_RECTIFY_SCORE"


class OpenPcdet(Detector):
    def __init__(self, model: Any, columns: int) -> None:
        super().__init__()
        kind = require_class("the detector", model, "SECONDNet", "PointPillar", "CenterPoint")
        self.has_centres = kind == "CenterPoint"
        require_class("DENSE_HEAD", model.dense_head, "CenterHead" if self.has_centres else "AnchorHeadSingle")
        require_class("VFE", model.vfe, "MeanVFE", "PillarVFE")
        require_class("MAP_TO_BEV", model.map_to_bev_module, "HeightCompression", "PointPillarScatter")
        for name in "pfe", "point_head", "roi_head":
            require(name.upper(), getattr(model, name) and type(getattr(model, name)).__name__, None)
        self.config = (model.dense_head if self.has_centres else model).model_cfg.POST_PROCESSING
        require("NMS_TYPE", self.config.NMS_CONFIG.NMS_TYPE, "nms_gpu")
        require("MULTI_CLASSES_NMS", self.config.NMS_CONFIG.get("MULTI_CLASSES_NMS", False), False)
        for name in _UNHONOURED:
            require(name, self.config.get(name, False), False)
        self._read_pipeline(model.dataset.dataset_cfg, columns)

        self.vfe, self.backbone_3d, self.to_bev = model.vfe, model.backbone_3d, model.map_to_bev_module
        self.backbone_2d, self.head = model.backbone_2d, model.dense_head
        for layer in getattr(self.vfe, "pfn_layers", ()):
            layer.part = self.max_voxels  # It would split more pillars than this, which a trace cannot ask.
        if not self.has_centres:
            require("USE_MULTIHEAD", self.head.use_multihead, False)
            self.anchors = torch.cat(self.head.anchors, -3).flatten(0, -2)

    def _read_pipeline(self, config: Any, columns: int) -> None:
        encoding, steps = config.POINT_FEATURE_ENCODING, {step.NAME: step for step in config.DATA_PROCESSOR}
        require("encoding_type", encoding.encoding_type, "absolute_coordinates_encoding")
        require("filter_sweeps", encoding.get("filter_sweeps", False), False)
        require("points.shape[1]", columns, len(encoding.src_feature_list))
        for name in steps:
            require("a step of DATA_PROCESSOR", name, _CROP, "shuffle_points", _VOXELIZE)
        grid = steps[_VOXELIZE]
        require("DOUBLE_FLIP", grid.get("DOUBLE_FLIP", False), False)
        others = [name for name in encoding.used_feature_list if name not in ("x", "y", "z")]
        self.columns, self.crops = [0, 1, 2, *map(encoding.src_feature_list.index, others)], _CROP in steps
        self.voxel_size, self.point_range = grid.VOXEL_SIZE, config.POINT_CLOUD_RANGE
        self.max_points, self.max_voxels = grid.MAX_POINTS_PER_VOXEL, grid.MAX_NUMBER_OF_VOXELS["test"]

    def prepare(self, points: Tensor) -> Tensor:
        low, high = torch.tensor(self.point_range, dtype=torch.float32).view(2, 3)[:, :2]
        if self.crops:
            points = points[((points[:, :2] >= low) & (points[:, :2] <= high)).all(1)]
        return points[:, self.columns]

    def detect(self, voxels: Tensor, sites: Tensor, counts: Tensor) -> list[Boxes]:
        torch._check(voxels.shape[0] <= self.max_voxels)
        batch = self.vfe({"voxels": voxels, "voxel_coords": sites, "voxel_num_points": counts, "batch_size": 1})
        if self.backbone_3d is not None:
            batch = self.backbone_3d(batch)
        if "pillar_features" in batch:
            # Their scatter reads the size of the batch from the sites' values.
            channels, height, width = self.to_bev.num_bev_features, int(self.to_bev.ny), int(self.to_bev.nx)
            canvas = torch.zeros(channels, height * width)
            canvas[:, (sites[:, 2] * width + sites[:, 3]).long()] = batch["pillar_features"].reshape(-1, channels).T
            batch["spatial_features"] = canvas.view(1, channels, height, width)
        else:
            batch = self.to_bev(batch)
        if self.backbone_2d is not None:
            batch = self.backbone_2d(batch)

        features, nms = batch["spatial_features_2d"], self.config.NMS_CONFIG
        candidates = self._from_centres(features) if self.has_centres else [self._from_anchors(features)]
        return [found.suppressed(nms.NMS_THRESH, nms.NMS_POST_MAXSIZE) for found in candidates]

    def _from_anchors(self, features: Tensor) -> Boxes:
        head = copy.copy(self.head)
        layers = filter(None, (head.conv_cls, head.conv_box, head.conv_dir_cls))
        maps = [layer(features).permute(0, 2, 3, 1).reshape(len(self.anchors), -1) for layer in layers]
        scores = maps[0].amax(1).sigmoid()
        rows = best(self.config.NMS_CONFIG.NMS_PRE_MAXSIZE, scores)
        head.anchors = self.anchors[rows]  # so that it decodes only these
        logits, boxes = head.generate_predicted_boxes(1, *(each[rows] for each in maps))
        found = Boxes(boxes[0], scores[rows], logits[0].argmax(1) + 1)
        return found.where(found.scores >= (self.config.SCORE_THRESH or 0))

    def _from_centres(self, features: Tensor) -> Iterator[Boxes]:
        head, config = self.head, self.config
        shared = head.shared_conv(features)
        cell = [size * head.feature_map_stride for size in head.voxel_size]
        for task, classes in zip(head.heads_list, head.class_id_mapping_each_head, strict=True):
            maps = task(shared)
            parts = [maps["center"], maps["center_z"], maps["dim"], maps["rot"].flip(1)]
            parts += [maps["vel"]] if "vel" in head.separate_head_cfg.HEAD_ORDER else []
            found = peaks(config.MAX_OBJ_PER_SAMPLE, maps["hm"], parts, cell, head.point_cloud_range)
            wanted = found.within(config.POST_CENTER_LIMIT_RANGE)
            if config.SCORE_THRESH is not None:
                wanted &= found.scores > config.SCORE_THRESH
            found = found._replace(labels=classes[found.labels] + 1)
            yield found.where(first(config.NMS_CONFIG.NMS_PRE_MAXSIZE, wanted))
