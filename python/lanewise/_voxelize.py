"""Points into the cells of a grid. Sizes and ranges are (x, y, z); coordinates come out as (z, y, x)."""

import math
from ctypes import c_float, c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from . import _library
from ._arrays import INT32, INT64, Array, Shape, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, OUT

# Past this, the voxels are counted before there is room for them.
_MAX_GUESSED_BYTES = 64 << 20

_Size, _Range = c_float * 3, c_float * 6
_GRID = (_Size, "voxel_size"), (_Range, "point_range"), (c_int32, "dtype"), (c_int64, "points_stride coors_stride")
_dynamic = Operator("dynamic_voxelize", (c_int64, "num_points channels"), (IN, "points"), (OUT, "coors"), *_GRID)
_hard = Operator(
    "voxelize",
    (c_int64, "num_points channels max_points max_voxels"),
    (IN, "points"),
    (OUT, "voxels means coors counts num_voxels workspace"),
    (c_int64, "workspace_bytes"),
    *_GRID,
    (OUT, "rows"),
)


def _grid(check: Checks, voxel_size: ArrayLike, point_range: ArrayLike) -> tuple[Shape, dict[str, Any]]:
    """The grid's shape, and the members that give it."""
    size = _Size(*check.reals("voxel_size", voxel_size, 3))
    extent = _Range(*check.reals("point_range", point_range, 6))
    shape = (c_int64 * 3)()
    _library.check(_library.lib.lw_voxel_grid_shape(size, extent, shape), check.op)
    return tuple(shape), {"voxel_size": size, "point_range": extent}


def _cloud(
    check: Checks, points: ArrayLike, voxel_size: ArrayLike, point_range: ArrayLike
) -> tuple[Array, dict[str, Any]]:
    """The checked points, and the sizes that both operators take."""
    points = check.values("points", points, ("points", "channels"))
    count, channels = points.shape
    if channels < 3:
        raise check.error(f"points has {channels} columns, but needs x, y and z")
    return points, {"num_points": count, "channels": channels, **_grid(check, voxel_size, point_range)[1]}


def voxel_grid_shape(voxel_size: ArrayLike, point_range: ArrayLike) -> Shape:
    """The number of cells along (z, y, x)."""
    return _grid(Checks("voxel_grid_shape"), voxel_size, point_range)[0]


def dynamic_voxelize(
    points: ArrayLike, voxel_size: ArrayLike, point_range: ArrayLike, *, out: Array | None = None
) -> Array:
    """The cell of each of points [N, 3 or more], as int32 [N, 3]; -1 in all three outside `point_range`."""
    check = Checks("dynamic_voxelize")
    points, sizes = _cloud(check, points, voxel_size, point_range)
    out = check.out(out, (len(points), 3), INT32)
    _dynamic(points=points, coors=out, dtype=points.dtype, **sizes)
    return out


def _leading(array: Array, rows: int) -> Array:
    """A view if it keeps little else alive, or else a copy."""
    if 2 * rows >= len(array):
        return array[:rows]
    result = empty((rows, *array.shape[1:]), array.dtype)
    result[...] = array[:rows]
    return result


def voxelize(
    points: ArrayLike,
    voxel_size: ArrayLike,
    point_range: ArrayLike,
    max_points: int,
    max_voxels: int,
    *,
    mean: bool = False,
    return_rows: bool = False,
) -> tuple[Array, ...]:
    """Gathers points [N, F] into `voxels` [V, max_points, F], zero-padded, with `coors` [V, 3] and `counts` [V].

    Voxels come in order of first appearance and keep their first `max_points` points. With `mean`, `voxels` is
    [V, F]: the mean of those points. `return_rows` adds `rows` [N]: each point's voxel, even if that was full, or -1.
    """
    check = Checks("voxelize")
    points, sizes = _cloud(check, points, voxel_size, point_range)
    max_points = check.integer("max_points", max_points)
    room = min(check.integer("max_voxels", max_voxels), len(points))
    sizes.update(max_points=max_points, max_voxels=room)
    _hard.check_sizes(**sizes)

    coors, counts, found = empty((room, 3), INT32), empty((room,), INT32), empty((1,), INT64)
    sizes.update(points=points, dtype=points.dtype, coors=coors, num_voxels=found)
    voxel = points.shape[1:] if mean else (max_points, points.shape[1])
    if room * math.prod(voxel) * points.itemsize > _MAX_GUESSED_BYTES:
        _hard(**sizes)
        room = sizes["max_voxels"] = found.item()
    voxels = empty((room, *voxel), points.dtype)
    rows = {"rows": empty((len(points),), INT32)} if return_rows else {}
    _hard(counts=counts, **rows, **{"means" if mean else "voxels": voxels}, **sizes)
    count = found.item()
    return _leading(voxels, count), _leading(coors, count), _leading(counts, count), *rows.values()
