"""Shrunken mmdetection3d detectors in one ONNX file each. This file exports them itself, under the launcher."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import lanewise.onnx

RANGE = [0, -5.12, -3, 10.24, 5.12, 1]
NARROW = {"backbone.in_channels": 8, "backbone.out_channels": [8, 8], "backbone.layer_nums": [0, 0]}
NARROW |= {"backbone.layer_strides": [2, 2], "neck.in_channels": [8, 8], "neck.out_channels": [8, 8]}
NARROW |= {"neck.upsample_strides": [1, 2], "bbox_head.in_channels": 16}


def scan(seed, columns):
    """Some points are out of range, and some lie on its floor, which the test pipeline drops."""
    points = torch.rand(900, columns, generator=torch.Generator().manual_seed(seed))
    points[:, :3] = points[:, :3] * torch.tensor([11, 11, 3]) + torch.tensor([0, -5.5, -2.5])
    points[::9, 2] = RANGE[2]
    return points


def predict(model, points):
    from mmdet3d.datasets.transforms import PointsRangeFilter
    from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes, LiDARPoints

    points = PointsRangeFilter(RANGE)({"points": LiDARPoints(points, points.shape[1])})["points"].tensor
    sample = Det3DDataSample(metainfo={"box_type_3d": LiDARInstance3DBoxes})
    found = model.test_step({"inputs": {"points": [points]}, "data_samples": [sample]})[0].pred_instances_3d
    return found.bboxes_3d.tensor, found.scores_3d, found.labels_3d


def build(path, columns, voxel_size, changes):
    import mmdet3d
    from mmdet3d.registry import MODELS
    from mmengine import Config, init_default_scope

    init_default_scope("mmdet3d")
    config = Config.fromfile(Path(mmdet3d.__file__).parent / ".mim/configs" / path)
    config.model.data_preprocessor.voxel_layer.update(voxel_size=voxel_size, point_cloud_range=RANGE)
    config.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    torch.manual_seed(0)
    model = MODELS.build(config.model).eval()
    model.cfg = config  # as init_model leaves it
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.train().momentum = 1  # so that activations live
    predict(model, scan(0, columns))
    return model.eval()


def pillars(side=128):
    size = [10.24 / side, 10.24 / side, 4]
    changes = {
        "voxel_encoder": {"voxel_size": size, "point_cloud_range": RANGE, "feat_channels": [8]},
        "middle_encoder": {"in_channels": 8, "output_shape": [side, side]},
        "bbox_head.feat_channels": 16,
        "bbox_head.anchor_generator.ranges": [RANGE] * 3,
        "test_cfg.nms_pre": 20,
    }
    return build("pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py", 4, size, NARROW | changes)


def centres():
    encoder = {"sparse_shape": [9, 64, 64], "base_channels": 8, "output_channels": 4}
    coder = {"pc_range": RANGE[:2], "voxel_size": [0.16, 0.16], "out_size_factor": 4, "max_num": 40}
    changes = {f"pts_{key}": value for key, value in NARROW.items()} | {
        "pts_middle_encoder": encoder | {"encoder_channels": [[8], [8]], "encoder_paddings": [[1], [1]]},
        "pts_bbox_head.tasks": [{"num_class": 2, "class_names": ["a", "b"]}, {"num_class": 1, "class_names": ["c"]}],
        "pts_bbox_head.common_heads": {"reg": (2, 1), "height": (1, 1), "dim": (3, 1), "rot": (2, 1), "vel": (2, 1)},
        "pts_bbox_head.bbox_coder": coder | {"post_center_range": [1, -9, -9, 9, 9, 9]},
        "test_cfg.pts": {"pre_max_size": 25, "post_center_limit_range": [-9, -4, -9, 9, 9, 9]},
    }
    return build(
        "centerpoint/centerpoint_voxel01_second_secfpn_8xb4-cyclic-20e_nus-3d.py", 5, [0.16, 0.16, 0.5], changes
    )


def quantized(model, points):
    from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes

    inputs = model.data_preprocessor({"inputs": {"points": [points]}})["inputs"]
    samples = [Det3DDataSample(metainfo={"box_type_3d": LiDARInstance3DBoxes})]
    return lanewise.torch.quantize(model, [(inputs, samples, "predict")])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    subprocess.run([sys.executable, "-m", "lanewise.torch", __file__, folder], check=True, timeout=600)
    return folder


def table(boxes, scores, labels):
    return np.column_stack([scores, labels, boxes])[np.argsort(-np.asarray(scores))]


@pytest.mark.parametrize(("name", "columns"), [("pillars", 4), ("centres", 5)])
def test_the_file_gives_the_frameworks_boxes_on_another_scan(folder, name, columns):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(lanewise.onnx.library_path())
    session = onnxruntime.InferenceSession(folder / f"{name}.onnx", options)

    def run(points):
        return table(*session.run(["boxes", "scores", "labels"], {"points": points.numpy()}))

    points, expected = scan(1, columns), table(*torch.load(folder / f"{name}.pt"))
    assert 5 < len(expected) < 50  # NMS, and not the limit, has chosen them
    assert len(set(expected[:, 1])) > 1
    np.testing.assert_allclose(run(points), expected, rtol=1e-3, atol=1e-3)
    assert len(run(torch.zeros(1, columns) + 0.5))  # so the biases alone would give boxes
    assert run(points[:0]).shape == run(points + 100).shape == (0, expected.shape[1])


def test_what_is_not_honoured_is_refused_by_name(folder):
    assert (folder / "refusal").read_text() == "export_detector: test_cfg.nms_type is circle, but must be rotate"
    with pytest.raises(TypeError, match="model is a Linear, but must be a detector of"):
        lanewise.onnx.export_detector(torch.nn.Linear(4, 4), scan(0, 4), folder / "refused.onnx")
    assert not (folder / "refused.onnx").exists()


@torch.no_grad()
def main(folder):
    import mmcv

    mmcv.__version__ = "2.1.0"  # mmdet3d and mmdet refuse 2.2.0 by its number alone
    for name, columns, model in ("pillars", 4, pillars()), ("centres", 5, quantized(centres(), scan(0, 5))):
        lanewise.onnx.export_detector(model, scan(0, columns), folder / f"{name}.onnx")
        torch.save(predict(model, scan(1, columns)), folder / f"{name}.pt")
    with pytest.raises(ValueError, match="points has 4 columns, and the model fails"):
        lanewise.onnx.export_detector(model, scan(0, 4), folder / "refused.onnx")
    model.pts_bbox_head.test_cfg["nms_type"] = "circle"
    with pytest.raises(ValueError, match="circle") as refusal:
        lanewise.onnx.export_detector(model, scan(0, 5), folder / "refused.onnx")
    (folder / "refusal").write_text(str(refusal.value))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
