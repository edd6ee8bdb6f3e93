"""LiDAR scans for `lanewise bench`, as float32 [points, 3]."""

import warnings
from pathlib import Path

import numpy as np

from .._arrays import Array
from .common import BadInput


def read_scan(path: Path, columns: int | None = None) -> Array:
    """`columns` is the floats per point of a .bin: by default KITTI's 4, or nuScenes' 5 for a .pcd.bin."""
    suffix = path.suffix.lower()
    if suffix not in (".bin", ".npy", ".pcd"):
        raise BadInput(f"{path}: a scan must be a .bin, .npy or .pcd file")
    if columns and suffix != ".bin":
        raise BadInput(f"--columns is for a .bin, and {path} states its own")
    if not path.stat().st_size:
        raise BadInput(f"{path} is empty")
    if suffix == ".bin":
        points = _read_bin(path, columns or (5 if path.name.lower().endswith(".pcd.bin") else 4))
    else:
        points = _read_npy(path) if suffix == ".npy" else _read_pcd(path)
    # What overflows float32 becomes infinite, and is dropped with the other points out of range.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(points[:, :3], np.float32)


def _read_bin(path: Path, columns: int) -> Array:
    size = path.stat().st_size
    if size % (4 * columns):
        raise BadInput(
            f"{path} has {size} bytes, which is no multiple of {4 * columns}, the size of a point of {columns} "
            "float32 values: it is cut short, or needs --columns"
        )
    return np.fromfile(path, "<f4").reshape(-1, columns)


def _read_npy(path: Path) -> Array:
    try:
        # Mapping reads .npy alone, never a pickle, and checks the header's shape against the file's size.
        points: Array = np.lib.format.open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # A damaged header fails in Python's own tokenizer and parser too.
        raise BadInput(f"{path} is not a whole .npy file of numbers: {error}") from None
    if points.ndim != 2 or points.shape[1] < 3 or points.dtype.kind not in "fiu":
        raise BadInput(f"{path} holds {points.dtype} {list(points.shape)}, but a scan is numbers [points, 3 or more]")
    if len(points) <= 5 and points.shape[1] > 16:
        raise BadInput(f"{path} has the shape {list(points.shape)}, but a scan has a row for each point: transpose it")
    return points


def _read_pcd(path: Path) -> Array:
    try:
        from pypcd4 import PointCloud  # type: ignore[import-untyped, import-not-found, attr-defined, unused-ignore]
    except ImportError:
        raise BadInput("reading a .pcd needs pypcd4: pip install pypcd4") from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cloud = PointCloud.from_path(path)
    except OSError:
        raise
    except Exception as error:  # pypcd4 passes on whatever its parsers raise.
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{path} is not a PCD file, or is damaged: {cause}") from None
    if not {"x", "y", "z"} <= set(cloud.fields):
        raise BadInput(f"{path} has the fields {', '.join(cloud.fields)}, but a scan needs x, y and z")
    records = np.atleast_1d(cloud.pc_data)
    if len(records) != cloud.metadata.points:
        raise BadInput(f"{path} holds {len(records)} points, but its header says {cloud.metadata.points}")
    return np.stack([records[axis] for axis in "xyz"], axis=1)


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
