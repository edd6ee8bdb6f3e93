"""Pointcept's models, each from its own config and validation transforms, on the nuScenes scan."""

import sys
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from .case import Case

MODELS = {"SpUNet": "nuscenes/semseg-spunet-v1m1-0-base", "PTv3": "nuscenes/semseg-pt-v3m1-0-base"}


def build(checkout: Path, name: str, data: Path) -> Case:
    sys.path.insert(0, str(checkout))
    from pointcept.datasets import collate_fn
    from pointcept.datasets.transform import Compose
    from pointcept.models import build_model
    from pointcept.utils.config import Config

    config = Config.fromfile(str(checkout / f"configs/{MODELS[name]}.py"))
    if "enable_flash" in config.model.backbone:
        config.model.backbone.enable_flash = False
    model = build_model(config.model)

    points = np.fromfile(data / "nuscenes-lidar-top.pcd.bin", np.float32).reshape(-1, 5)
    by_height = (points[:, 2] * 2).astype(np.int64) % config.data.num_classes
    np.random.seed(0)
    item = Compose(config.data.val.transform)(
        {"coord": points[:, :3], "strength": points[:, 3:4] / 255, "segment": by_height}
    )
    batch = collate_fn([item])

    def predict(model: nn.Module, features: Tensor) -> tuple[Tensor, ...]:
        inputs = {key: value for key, value in batch.items() if key != "segment"}
        return (model(inputs | {"feat": features})["seg_logits"].argmax(1),)

    return Case(model, batch["feat"], predict, lambda: model(dict(batch))["loss"])
