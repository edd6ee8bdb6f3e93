"""Ascend's DrivingSDK on a machine with no NPU, at the level of its compiled module.

Its entry points allocate their results, in the type of their input. Indices are int32.
"""

import importlib.util
import os
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import max_pool2d

from .._imports import displace, module_of, when_imported
from . import (
    mx_driving_boxes,
    mx_driving_camera,
    mx_driving_npu,
    mx_driving_points,
    mx_driving_scatter,
    mx_driving_sparse,
    mx_driving_voxels,
)
from ._tensors import check_shape


def _add_relu(x: Tensor, y: Tensor) -> Tensor:
    check_shape("y", y, *x.shape)
    return (x + y).relu_()


ENTRY_POINTS: dict[str, Any] = {
    "_init_op_api_so_path": lambda _path: None,
    "npu_add_relu": _add_relu,
    "npu_add_relu_grad": lambda out, grad: grad.where(out > 0, 0),
    "npu_max_pool2d": max_pool2d,
    **mx_driving_boxes.ENTRY_POINTS,
    **mx_driving_camera.ENTRY_POINTS,
    **mx_driving_points.ENTRY_POINTS,
    **mx_driving_scatter.ENTRY_POINTS,
    **mx_driving_sparse.ENTRY_POINTS,
    **mx_driving_voxels.ENTRY_POINTS,
}


def enable() -> None:
    # Without the SDK, a program that tries `import torch_npu` must go on finding none.
    if os.path.exists("/dev/davinci_manager") or not importlib.util.find_spec("mx_driving"):
        return
    mx_driving_npu.enable()
    displace("mx_driving._C", partial(module_of, entry_points=ENTRY_POINTS))
    when_imported("mx_driving.ops.sparse_functional", lambda module: vars(module).update(mx_driving_sparse.LAYERS))
    when_imported("mx_driving.ops.roipoint_pool3d", mx_driving_boxes.accept_cpu)
