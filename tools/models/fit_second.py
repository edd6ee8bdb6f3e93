"""Fits OpenPCDet's SECOND to one KITTI scan with its own train.py, and has its test.py find the scan's cars.

It leaves second.yaml, the weights in ckpt/ and the boxes in eval/ in OUT, and writes nothing into the checkouts.
"""

import argparse
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml
from easydict import EasyDict

import lanewise.torch

SCAN = "000008"
# KITTI's precision is sampled at 41 recalls, so it can reach 100 only if each difficulty has that many cars.
COPIES = 50
# Batch norm's running statistics trail the weights by hundreds of steps, so the last epochs hold the weights still.
MOVING_EPOCHS, EPOCHS = 10, 13
CONFIG = """\
_BASE_CONFIG_: cfgs/kitti_models/second.yaml
DATA_CONFIG:
    _BASE_CONFIG_: cfgs/dataset_configs/kitti_dataset.yaml
    DATA_PATH: {kitti}
    POINT_CLOUD_RANGE: [0, -11.2, -3, 36.8, 4.8, 1]
    DATA_AUGMENTOR:
        AUG_CONFIG_LIST: []
OPTIMIZATION:
    BATCH_SIZE_PER_GPU: 1
    NUM_EPOCHS: {epochs}
    PCT_START: 0.1
"""


def lay_out(kitti: Path, points: Path, demo: Path) -> None:
    """The files of KITTI itself, from mmdetection3d's record of the scan."""
    record = pickle.loads((demo / f"{SCAN}.pkl").read_bytes())["data_list"][0]
    matrices = {f"P{each}": np.array(record["images"][f"CAM{each}"]["cam2img"])[:3] for each in range(4)}
    matrices["R0_rect"] = np.array(record["images"]["R0_rect"])[:3, :3]
    matrices["Tr_velo_to_cam"] = np.array(record["lidar_points"]["Tr_velo_to_cam"])[:3]
    labels = []
    for each in record["instances"]:
        *place, length, height, width, heading = each["bbox_3d"]
        seen = each["truncated"], each["occluded"], each["alpha"], *each["bbox"]
        labels.append(["Car" if each["bbox_label"] == 2 else "DontCare", *seen, height, width, length, *place, heading])

    def lines(rows: list[list[object]]) -> bytes:
        return "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()

    for name, content in {
        f"training/velodyne/{SCAN}.bin": points.read_bytes(),
        f"training/image_2/{SCAN}.png": (demo / f"{SCAN}.png").read_bytes(),
        f"training/calib/{SCAN}.txt": lines([[f"{key}:", *value.flat] for key, value in matrices.items()]),
        f"training/label_2/{SCAN}.txt": lines(labels),
    }.items():
        (kitti / name).parent.mkdir(parents=True, exist_ok=True)
        (kitti / name).write_bytes(content)


def index(kitti: Path, checkout: Path) -> np.ndarray:
    """Lists the scan for training and for testing, and returns its cars."""
    lanewise.torch.patch("spconv", "extensions")
    sys.path.insert(0, str(checkout))
    from pcdet.datasets.kitti.kitti_dataset import KittiDataset

    config = yaml.safe_load((checkout / "tools/cfgs/dataset_configs/kitti_dataset.yaml").read_text())
    infos = KittiDataset(EasyDict(config), ["Car"], training=False, root_path=kitti).get_infos(sample_id_list=[SCAN])
    for split in ("train", "val"):
        (kitti / f"kitti_infos_{split}.pkl").write_bytes(pickle.dumps(infos * COPIES))
    return infos[0]["annos"]["gt_boxes_lidar"].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--openpcdet", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--mmdetection3d", type=Path, required=True, metavar="CHECKOUT", help="for the scan's labels")
    data = os.environ.get("LANEWISE_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="default: LANEWISE_DATA")
    args = parser.parse_args()
    out = args.out.resolve()
    kitti, config = out / "kitti", out / "second.yaml"
    if (out / "ckpt").exists():
        parser.error(f"{out} holds checkpoints already, and train.py would wait for a newer one forever")

    lay_out(kitti, args.data / f"kitti-{SCAN}.bin", args.mmdetection3d / "demo/data/kitti")
    cars = index(kitti, args.openpcdet)
    config.write_text(CONFIG.format(kitti=kitti, epochs=MOVING_EPOCHS))
    train = ["train.py", "--fix_random_seed", "--wo_gpu_stat", "--max_ckpt_save_num=1"]
    for tool, *options in (
        train,
        [*train, f"--epochs={EPOCHS}", "--set", "OPTIMIZATION.LR", "0.0"],
        ["test.py", f"--ckpt={out}/ckpt/checkpoint_epoch_{EPOCHS}.pth"],
    ):
        # A tag that is an absolute path takes the place of the checkout's output folder.
        command = [tool, f"--cfg_file={config}", f"--extra_tag={out}", "--workers=2", *options]
        subprocess.run([sys.executable, "-m", "lanewise.torch", *command], cwd=args.openpcdet / "tools", check=True)

    found = pickle.loads((out / f"eval/epoch_{EPOCHS}/val/default/result.pkl").read_bytes())[0]["boxes_lidar"]
    ious = lanewise.box_overlap(cars, found.astype(np.float32), measure="iou_3d").max(1, initial=0)
    print(f"{len(found)} boxes; the IoU of each car: {ious.round(2)}")
    if ious.min() <= 0.7:
        sys.exit("a car was not found")


if __name__ == "__main__":
    main()
