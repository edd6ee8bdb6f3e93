"""A scan for `lanewise bench` when the user brings none."""

import numpy as np

from .._arrays import Array


def generate_scan() -> Array:
    """One turn of a 64-beam LiDAR in a street with parked cars. Random points would have almost no neighbours."""
    rng = np.random.default_rng(0)
    pitch, yaw = np.meshgrid(np.radians(np.linspace(-24.8, 2, 64)), np.linspace(0.001, 2 * np.pi, 1800, endpoint=False))
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)]).reshape(3, -1)

    def crossing(low: Array, high: Array) -> tuple[Array, Array]:
        """The distances at which each ray enters and leaves a box."""
        first, second = low[:, None] / rays, high[:, None] / rays
        return np.minimum(first, second).max(0), np.maximum(first, second).min(0)

    ground = -1.73
    _, distance = crossing(np.array([-70, -14, ground]), np.array([70, 18, 50]))
    for x in range(-42, 43, 12):
        for y in (-7, 5):
            corner = np.array([x + rng.uniform(-3, 3), y, ground])
            enters, leaves = crossing(corner, corner + np.array([4.5, 1.8, 1.5]))
            distance = np.where((enters > 0) & (enters < leaves), np.minimum(enters, distance), distance)
    points: Array = np.ascontiguousarray((rays * rng.normal(distance, 0.02)).T, np.float32)
    return points
