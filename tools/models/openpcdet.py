"""OpenPCDet's models, each from its own config and data processors. Waymo's model gets the nuScenes scan."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .case import Case

MODELS = {
    "SECOND": "kitti_models/second",
    "PointPillars": "kitti_models/pointpillar",
    "CenterPoint": "nuscenes_models/cbgs_voxel0075_res3d_centerpoint",
    "CenterPoint-dynamic-pillar": "nuscenes_models/cbgs_dyn_pp_centerpoint",
    "VoxelNeXt": "nuscenes_models/cbgs_voxel0075_voxelnext",
    "PV-RCNN": "kitti_models/pv_rcnn",
    "Voxel-R-CNN": "kitti_models/voxel_rcnn_car",
    "Part-A2": "kitti_models/PartA2",
    "PointRCNN": "kitti_models/pointrcnn",
    "PillarNet": "nuscenes_models/cbgs_pillar0075_res2d_centerpoint",
    "TransFusion-L": "nuscenes_models/transfusion_lidar",
    "DSVT": "waymo_models/dsvt_pillar",
}


def _scan(config: Any, data: Path) -> np.ndarray:
    if config.DATASET == "KittiDataset":
        return np.fromfile(data / "kitti-000008.bin", np.float32).reshape(-1, 4)
    points = np.fromfile(data / "nuscenes-lidar-top.pcd.bin", np.float32).reshape(-1, 5)
    points[:, 4] = 0  # the sweep's age, or Waymo's elongation
    if config.DATASET == "WaymoDataset":
        points[:, 2] += 1.8  # its origin is on the ground
        points[:, 3] /= 255
    return points


def _cars(config: Any, points: np.ndarray) -> np.ndarray:
    """Boxes of the first class around some of the points: [1, boxes, 7 (and a velocity) + 1]."""
    rest = [3.9, 1.6, 1.6, 0.3, *[0, 0] * config.get("PRED_VELOCITY", False), 1]
    return np.array([[[*centre, *rest] for centre in points[:: len(points) // 8, 1:4]]], np.float32)


def build(checkout: Path, name: str, data: Path) -> Case:
    sys.path.insert(0, str(checkout))
    os.chdir(checkout / "tools")  # its configs name their bases from here
    from easydict import EasyDict
    from pcdet.config import cfg_from_yaml_file
    from pcdet.datasets import DatasetTemplate
    from pcdet.models import build_network, load_data_to_gpu

    cfg = cfg_from_yaml_file(f"cfgs/{MODELS[name]}.yaml", EasyDict())
    # Untrained scores would pass no threshold, and leave NMS nothing to do.
    for part in (cfg.MODEL, cfg.MODEL.get("DENSE_HEAD", {})):
        part.get("POST_PROCESSING", {})["SCORE_THRESH"] = 0.0
    dataset = DatasetTemplate(cfg.DATA_CONFIG, cfg.CLASS_NAMES, training=False)
    model, points = (
        build_network(cfg.MODEL, len(cfg.CLASS_NAMES), dataset).cuda(),
        torch.from_numpy(_scan(cfg.DATA_CONFIG, data)),
    )
    np.random.seed(0)

    def run(model: nn.Module, points: Tensor) -> Any:
        batch = dataset.collate_batch([dataset.prepare_data({"points": points.numpy()})])
        if model.training:
            batch["gt_boxes"] = _cars(cfg.DATA_CONFIG, batch["points"])
        load_data_to_gpu(batch)
        return model(batch)[0]

    def predict(model: nn.Module, points: Tensor) -> tuple[Tensor, ...]:
        (found,) = run(model, points)
        return found["pred_boxes"], found["pred_scores"], found["pred_labels"]

    if "ROI_HEAD" in cfg.MODEL:
        # Under batch norm's initial statistics all scores tie, and the proposals fall where there are no points.
        for each in model.modules():
            if isinstance(each, nn.modules.batchnorm._BatchNorm):
                each.momentum = 1
        torch.no_grad()(run)(model, points)
    return Case(model, points, predict, lambda: run(model, points)["loss"])
