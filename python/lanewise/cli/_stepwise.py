"""The aggregation as the NPU computes it in float16: one running sum, rounded at every step.

Such a sum drifts, by how much depends on the values, and any bound that covers all values would hide a missing map.
"""

from typing import Any

import numpy as np

from .._arrays import Array


def stepwise_aggregation(arguments: dict[str, Any]) -> Array:
    features, weights = (np.asarray(arguments[name], np.float16) for name in ("features", "weights"))
    location = np.asarray(arguments["sampling_location"], np.float32)
    shapes, starts = np.asarray(arguments["spatial_shape"]), np.asarray(arguments["scale_start_index"])
    batch, anchors, points, cameras, levels, groups = weights.shape
    out = np.zeros((batch, anchors, features.shape[-1]), np.float16)
    for point, camera in np.ndindex(points, cameras):
        places = location[:, :, point, camera]
        seen = np.nonzero(((places > 0) & (places < 1)).all(axis=-1))
        total = out[seen]
        for down, right, level in np.ndindex(2, 2, levels):
            height, width = shapes[camera, level]
            position = places[seen] * np.array([width, height], np.float32) - np.float32(0.5)
            corner = np.floor(position) + np.array([right, down], np.float32)
            share = (1 - np.abs(position - corner)).prod(axis=1).astype(np.float16)
            on_map = ((corner >= 0) & (corner < (width, height))).all(axis=1)
            x, y = corner[on_map].astype(np.int64).T
            factors = (share[:, None] * weights[:, :, point, camera, level][seen])[on_map]
            pixels = features[seen[0][on_map], starts[camera, level] + y * width + x]
            total[on_map] += factors.repeat(out.shape[-1] // groups, axis=1) * pixels
        out[seen] = total
    return out
