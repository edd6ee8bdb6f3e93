"""Convolutions and encoders in int8, over the same in fp32."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import lanewise
import lanewise.torch

from .convolution import Level
from .encoders import Encoder, Frame
from .figures import Figure, over_fp32
from .timing import agree


def _layer(level: Level, m: Any, dtype: Any) -> Any:
    """From and to `dtype`, with a packed weight and an output that is there already."""
    features, weight = (
        (each * 127 / each.abs().max()).numpy().astype(dtype) for each in (level.features, level.weight)
    )
    scale = np.full(level.channels, 1e-4, np.float32)
    options = {"scale": scale, "bias": scale, "relu": True, "out_dtype": dtype, "out": np.empty_like(features)}
    return partial(lanewise.sparse_conv, features, lanewise.pack_weight(weight), m, **options)


def _unmeasured(work: str, target: float) -> Iterator[Figure]:
    if lanewise.info()["multipliers"]["int8"] != "vnni":
        yield Figure(work, "int8's speed-up over fp32, by `vnni`", None, at_least=target, note="this CPU has no VNNI")


def int8() -> Iterator[Figure]:
    for number, target in (1, 2.8), (2, 3.5), (3, 3.5):
        level = Level(number)
        work, m = f"submanifold forward, {level.channels} channels", level.build_map()
        yield over_fp32(work, _layer(level, m, np.int8), _layer(level, m, np.float32), {"vnni": target, "int16": 1.4})
        yield from _unmeasured(work, target)
    for name, scan, target in ("SECOND", "kitti", 1.7), ("CenterPoint", "nuscenes", 2.3):
        work, frame = f"{name}'s encoder", Frame(name, scan)
        encoder, points = Encoder(lanewise.torch.spconv, frame), frame.points
        wide, narrow = lanewise.torch.sparsify(encoder), lanewise.torch.quantize(encoder, [(points,)])
        agree(f"{work}: int8", wide(points), narrow(points), 0.1)
        yield over_fp32(work, partial(narrow, points), partial(wide, points), {"vnni": target})
        yield from _unmeasured(work, target)
