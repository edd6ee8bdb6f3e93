"""Whole mmdetection3d detectors through the launcher, on an mmcv with no compiled module, as mmcv-lite is.

Each side runs this file in a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import mmcv
import pytest
import torch
from torch.testing import assert_close

RANGE = [0, -6.4, -3, 12.8, 6.4, 1]
ANCHORS = [0, -6.4, -1.78, 12.8, 6.4, -1.78]
SHAPE = [41, 256, 256]
CARS = torch.tensor([[4, -3, -1.7, 3.9, 1.6, 1.5, 0.1], [9, 2, -1.7, 4.2, 1.7, 1.6, 1.4]])


def scan():
    """A road, and two cars on it."""
    road = torch.rand(600, 3) * torch.tensor([12.8, 12.8, 0.05]) + torch.tensor([0, -6.4, -1.75])
    x, y, z = ((torch.rand(2, 300, 3) - torch.tensor([0.5, 0.5, 0])) * CARS[:, None, 3:6]).unbind(2)
    cos, sin = CARS[:, 6:].cos(), CARS[:, 6:].sin()
    cars = torch.stack([x * cos - y * sin, x * sin + y * cos, z], 2) + CARS[:, None, :3]
    return torch.cat([torch.cat([road, *cars]), torch.rand(1200, 1)], 1)


def detect_and_train(path, changes):
    import mmdet3d
    from mmdet3d.registry import MODELS
    from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes
    from mmengine import Config, init_default_scope
    from mmengine.structures import InstanceData

    init_default_scope("mmdet3d")
    config = Config.fromfile(Path(mmdet3d.__file__).parent / ".mim/configs" / path)
    changes = {
        **changes,
        "data_preprocessor.voxel_layer.point_cloud_range": RANGE,
        "middle_encoder.sparse_shape": SHAPE,
    }
    config.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    model = MODELS.build(config.model)
    torch.manual_seed(0)
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1  # so that the training step leaves statistics with which activations live
        elif hasattr(layer, "weight") and layer.weight is not None:
            torch.nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                torch.nn.init.zeros_(layer.bias)

    labels = torch.tensor([config.class_names.index("Car")] * len(CARS))
    truth = InstanceData(bboxes_3d=LiDARInstance3DBoxes(CARS), labels_3d=labels)
    sample = Det3DDataSample(gt_instances_3d=truth, metainfo={"box_type_3d": LiDARInstance3DBoxes})
    batch = {"inputs": {"points": [scan()]}, "data_samples": [sample]}
    loss, losses = model.parse_losses(model(**model.data_preprocessor(batch, True), mode="loss"))
    loss.backward()
    with torch.no_grad():
        found = model.eval().test_step(batch)[0].pred_instances_3d
    grads = {name: each.grad for name, each in model.named_parameters()}
    return {"boxes": found.bboxes_3d.tensor, "scores": found.scores_3d, "losses": dict(losses), "grads": grads}


def second():
    changes = {"bbox_head.anchor_generator.ranges": [ANCHORS]}
    return detect_and_train("second/second_hv_secfpn_8xb6-80e_kitti-3d-car.py", changes)


def part_a2():
    changes = {
        "rpn_head.anchor_generator.ranges": [ANCHORS] * 3,
        "train_cfg.rcnn.sampler.num": 8,
        "test_cfg.rpn.nms_post": 8,
    }
    return detect_and_train("parta2/parta2_hv_secfpn_8xb2-cyclic-80e_kitti-3d-3class.py", changes)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detectors")
    (folder / "mmcv").mkdir()
    for each in Path(mmcv.__file__).parent.iterdir():
        if not each.name.startswith("_ext"):
            (folder / "mmcv" / each.name).symlink_to(each)
    lite = {"PYTHONPATH": os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])}
    sides = {"theirs": ([], {}), "ours": (["-m", "lanewise.torch"], lite)}
    processes = [
        subprocess.Popen([sys.executable, *launcher, __file__, folder / side], env=os.environ | variables)
        for side, (launcher, variables) in sides.items()
    ]
    assert [each.wait(600) for each in processes] == [0, 0]
    return [torch.load(folder / side) for side in sides]


def test_second_is_as_on_spconv_and_mmcv(results):
    theirs, ours = (each["second"] for each in results)
    assert 2 < len(ours["boxes"]) < 50  # NMS, and not the limit, has chosen them
    for key in "boxes", "scores", "losses":
        assert_close(ours[key], theirs[key], rtol=1e-3, atol=1e-3)
    for name, expected in theirs["grads"].items():
        assert (ours["grads"][name] - expected).norm() < 0.02 * expected.norm(), name


def test_part_a2_which_mmcv_runs_only_on_a_gpu(results):
    ours = results[1]["part_a2"]
    assert len(ours["boxes"])
    assert ours["boxes"].isfinite().all()
    for name, grad in ours["grads"].items():
        # Boxes are refined only from proposals near a car, which is luck.
        if not name.startswith("roi_head.bbox_head.conv_reg"):
            assert 0 < grad.norm() < torch.inf, name


def main(path):
    torch.set_num_threads(1)  # spconv's gradients move by 5% between one thread and two
    mmcv.__version__ = "2.1.0"  # mmdet3d and mmdet refuse 2.2.0 by its number alone
    import spconv.pytorch
    from mmcv import _ext

    if "lanewise" in sys.modules:
        assert not hasattr(_ext, "__file__")
        detectors = second, part_a2
    else:
        # Its backward pass asks for a CUDA stream that it never uses.
        spconv.pytorch.ops.get_current_stream = lambda: 0
        detectors = (second,)
    torch.save({each.__name__: each() for each in detectors}, path)


if __name__ == "__main__":
    main(sys.argv[1])
