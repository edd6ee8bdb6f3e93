"""mmdetection3d's models, each from its own config and test pipeline. Labels and indoor scans come from its demo."""

import copy
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .case import Case

MODELS = {
    "SECOND": "second/second_hv_secfpn_8xb6-80e_kitti-3d-3class",
    "SECOND-dynamic": "dynamic_voxelization/second_dv_secfpn_8xb2-cosine-80e_kitti-3d-3class",
    "PointPillars": "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class",
    "PointPillars-dynamic": "dynamic_voxelization/pointpillars_dv_secfpn_8xb6-160e_kitti-3d-car",
    "CenterPoint": "centerpoint/centerpoint_voxel01_second_secfpn_8xb4-cyclic-20e_nus-3d",
    "Part-A2": "parta2/parta2_hv_secfpn_8xb2-cyclic-80e_kitti-3d-3class",
    "PV-RCNN": "pv_rcnn/pv_rcnn_8xb2-80e_kitti-3d-3class",
    "3DSSD": "3dssd/3dssd_4xb4_kitti-3d-car",
    "VoteNet": "votenet/votenet_8xb16_sunrgbd-3d",
    "PointNet++": "pointnet2/pointnet2_ssg_2xb16-cosine-200e_scannet-seg",
    "Cylinder3D": "cylinder3d/cylinder3d_4xb4-3x_semantickitti",
    "SA-SSD": "sassd/sassd_8xb6-80e_kitti-3d-3class",
    "MinkUNet": "minkunet/minkunet34_w32_spconv_8xb2-laser-polar-mix-3x_semantickitti",
}
# The steps of a test pipeline that read labels.
_LABELLING = "LoadAnnotations3D", "PointSegClassMapping"


def _objects(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    scan = pickle.loads(path.read_bytes())["data_list"][0]
    return scan, [each for each in scan["instances"] if each["bbox_label_3d"] >= 0]


def _truth(dataset: Any, demo: Path) -> Any:
    from mmdet3d.structures import Box3DMode, CameraInstance3DBoxes, DepthInstance3DBoxes, LiDARInstance3DBoxes
    from mmengine.structures import InstanceData

    centre = 0.5, 0.5, 0.5
    if dataset.type == "KittiDataset":
        scan, objects = _objects(demo / "kitti/000008.pkl")
        to_lidar = np.linalg.inv(scan["images"]["CAM2"]["lidar2cam"])
        boxes = CameraInstance3DBoxes([each["bbox_3d"] for each in objects]).convert_to(Box3DMode.LIDAR, to_lidar)
        labels = [dataset.metainfo["classes"].index("Car")] * len(objects)
        return InstanceData(bboxes_3d=boxes, labels_3d=torch.tensor(labels))
    if dataset.type == "NuScenesDataset":
        _, objects = _objects(next(demo.glob("nuscenes/*.pkl")))
        rows = np.nan_to_num([[*each["bbox_3d"], *each["velocity"]] for each in objects])
        boxes = LiDARInstance3DBoxes(rows, box_dim=9, origin=centre)
    else:
        _, objects = _objects(demo / "sunrgbd/sunrgbd_000017_infos.pkl")
        boxes = DepthInstance3DBoxes([each["bbox_3d"] for each in objects], origin=centre)
    return InstanceData(bboxes_3d=boxes, labels_3d=torch.tensor([each["bbox_label_3d"] for each in objects]))


def build(checkout: Path, name: str, data: Path) -> Case:
    sys.path.insert(0, str(checkout))
    from mmdet3d.registry import MODELS as REGISTRY
    from mmdet3d.structures import get_box_type
    from mmengine import Config, init_default_scope
    from mmengine.dataset import Compose, pseudo_collate

    init_default_scope("mmdet3d")
    config = Config.fromfile(checkout / f"configs/{MODELS[name]}.py")
    model, dataset, demo = REGISTRY.build(config.model), config.test_dataloader.dataset, checkout / "demo/data"
    scan = {
        "KittiDataset": data / "kitti-000008.bin",
        "SemanticKittiDataset": data / "kitti-000008.bin",
        "NuScenesDataset": data / "nuscenes-lidar-top.pcd.bin",
        "SUNRGBDDataset": demo / "sunrgbd/000017.bin",
        "ScanNetSegDataset": demo / "scannet/scene0000_00.bin",
    }[dataset.type]
    box_type, box_mode = get_box_type(dataset.get("box_type_3d", "LiDAR"))
    info = {"lidar_points": {"lidar_path": str(scan)}, "timestamp": 0, "box_type_3d": box_type, "box_mode_3d": box_mode}
    np.random.seed(0)
    item = Compose([each for each in dataset.pipeline if each.type not in _LABELLING])(info)
    segments = hasattr(model, "decode_head")

    def predict(model: Any, points: Tensor) -> tuple[Tensor, ...]:
        (result,) = model.test_step(pseudo_collate([{**copy.deepcopy(item), "inputs": {"points": points.clone()}}]))
        if segments:
            return (result.pred_pts_seg.pts_semantic_mask,)
        found = result.pred_instances_3d
        return found.bboxes_3d.tensor, found.scores_3d, found.labels_3d

    def loss() -> Tensor:
        labelled = copy.deepcopy(item)
        if segments:
            heights = item["inputs"]["points"][:, 2]
            labelled["data_samples"].gt_pts_seg.pts_semantic_mask = (heights * 2).long() % 8
        else:
            labelled["data_samples"].gt_instances_3d = _truth(dataset, demo)
        batch = model.data_preprocessor(pseudo_collate([labelled]), True)
        return model.parse_losses(model(**batch, mode="loss"))[0]

    return Case(model, item["inputs"]["points"], predict, loss)
