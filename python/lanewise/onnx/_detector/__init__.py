"""Whole detectors of other frameworks, each as a module from points to boxes that `torch.export` can trace."""

import os
from typing import Any

import torch
from torch import nn
from torch.export import Dim

from ...torch import sparsify
from ...torch.spconv.conv import SparseConvolution
from .._export import export
from .mmdetection3d import Mmdetection3d
from .openpcdet import OpenPcdet

# By a base class of all their detectors, since neither package is imported here.
_FRAMEWORKS = {"Base3DDetector": Mmdetection3d, "Detector3DTemplate": OpenPcdet}


def _bases(value: object) -> list[str]:
    return [kind.__name__ for kind in type(value).__mro__]


def export_detector(model: nn.Module, points: Any, path: str | os.PathLike[str]) -> None:
    framework = next((_FRAMEWORKS[base] for base in _bases(model) if base in _FRAMEWORKS), None)
    if framework is None:
        raise TypeError(
            f"export_detector: model is a {type(model).__name__}, but must be a detector of mmdetection3d or OpenPCDet"
        )
    points = torch.as_tensor(points)
    if points.dtype != torch.float32 or points.ndim != 2 or points.shape[1] < 3:
        raise ValueError(
            f"export_detector: points is {points.dtype} {list(points.shape)}, but must be float32 [N, 3 or more]"
        )
    for name, weight in model.named_parameters():
        if weight.dtype not in (torch.float32, torch.int8) or not weight.is_cpu:
            raise ValueError(
                f"export_detector: {name} is {weight.dtype} on {weight.device}, but must be float32 on the CPU"
            )
    for name, layer in model.named_modules():
        if "SparseConvolution" in _bases(layer) and not isinstance(layer, SparseConvolution):
            raise TypeError(
                f"export_detector: {name} is from {type(layer).__module__}, but must be lanewise's. "
                "Run the program with `python -m lanewise.torch`"
            )

    columns = points.shape[1]
    with torch.inference_mode(False), torch.no_grad():
        detector = framework(sparsify(model), columns)
    # A trace reads no values, but takes a size of 0 or 1 for a constant.
    example, names = torch.zeros(2, columns), ["boxes", "scores", "labels"]
    export(detector, (example,), path, dynamic_shapes=({0: Dim.DYNAMIC},), output_names=names)
