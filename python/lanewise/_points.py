"""Searches among clouds of points."""

from ctypes import c_float, c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import FLOAT32, INT32, Array, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_SEARCH = (c_int64, "num_points num_queries num_clouds k"), (IN, "points queries"), (INDEX, "ptr queries_ptr")
_knn = Operator(
    "knn",
    *_SEARCH,
    (OUT, "indices distances workspace"),
    (c_int64, "workspace_bytes points_stride queries_stride indices_stride distances_stride"),
    (c_int32, "index_type reserved"),
)
_ball = Operator(
    "ball_query",
    *_SEARCH,
    (OUT, "indices workspace"),
    (c_int64, "workspace_bytes points_stride queries_stride indices_stride"),
    (c_float, "radius min_radius"),
    (c_int32, "index_type reserved"),
)
_farthest = Operator(
    "farthest_points",
    (c_int64, "num_points num_clouds count"),
    (IN, "points"),
    (INDEX, "ptr"),
    (OUT, "indices workspace"),
    (c_int64, "workspace_bytes points_stride"),
    (c_int32, "index_type reserved"),
)
_check_knn = Checks("knn")


def xyz(check: Checks, name: str, value: ArrayLike) -> Array:
    rows = check.values(name, value, (name, "3 or more"), (FLOAT32,))
    if rows.shape[1] < 3:
        raise check.error(f"{name} has {rows.shape[1]} columns, but needs x, y and z")
    return rows[:, :3]


def _clouds(
    check: Checks, points: ArrayLike, queries: ArrayLike, ptr: ArrayLike | None, queries_ptr: ArrayLike | None
) -> dict[str, Any]:
    """The members that say which queries search which points."""
    points, queries = xyz(check, "points", points), xyz(check, "queries", queries)
    members = {"points": points, "queries": queries, "num_points": len(points), "num_queries": len(queries)}
    if ptr is None and queries_ptr is None:
        return members
    if ptr is None or queries_ptr is None:
        raise check.error("give both ptr and queries_ptr, or neither")
    ptr = check.ptr(ptr, "clouds")
    queries_ptr = check.indices("queries_ptr", queries_ptr, ptr.shape)
    return {**members, "ptr": ptr, "queries_ptr": queries_ptr, "num_clouds": len(ptr) - 1}


def knn(
    points: ArrayLike, queries: ArrayLike, k: int, *, ptr: ArrayLike | None = None, queries_ptr: ArrayLike | None = None
) -> tuple[Array, Array]:
    """The rows of the `k` points nearest to each query, and their squared distances: int32 and float32 [queries, k].

    They ascend by distance and then by row, and -1 and infinity stand for a missing one. Only the first three columns
    count. `ptr` and `queries_ptr` [clouds + 1] split the rows into clouds, and a query then searches its own.
    """
    members = _clouds(_check_knn, points, queries, ptr, queries_ptr)
    k = _check_knn.integer("k", k)
    _knn.check_sizes(k=k, num_clouds=members.get("num_clouds", 0))
    shape = members["num_queries"], k
    indices, distances = empty(shape, INT32), empty(shape, FLOAT32)
    _knn(k=k, indices=indices, distances=distances, **members)
    return indices, distances


def ball_query(
    points: ArrayLike,
    queries: ArrayLike,
    radius: float,
    k: int,
    *,
    min_radius: float = 0,
    ptr: ArrayLike | None = None,
    queries_ptr: ArrayLike | None = None,
) -> Array:
    """The first `k` rows of `points` from `min_radius` to just under `radius` away, then -1: int32 [queries, k].

    `ptr` and `queries_ptr` are those of `knn`.
    """
    check = Checks("ball_query")
    members = _clouds(check, points, queries, ptr, queries_ptr)
    sizes: dict[str, Any] = {
        "k": check.integer("k", k),
        "radius": check.real("radius", radius),
        "min_radius": check.real("min_radius", min_radius),
    }
    _ball.check_sizes(num_clouds=members.get("num_clouds", 0), **sizes)
    indices = empty((members["num_queries"], sizes["k"]), INT32)
    _ball(indices=indices, **sizes, **members)
    return indices


def farthest_points(points: ArrayLike, count: int, *, ptr: ArrayLike | None = None) -> Array:
    """The first point's row, and then each time that of the point farthest from all those: int32 [count].

    With `ptr` [clouds + 1], so for each cloud: [clouds, count]. A cloud with no point gives -1.
    """
    check = Checks("farthest_points")
    points, count = xyz(check, "points", points), check.integer("count", count)
    ptr = None if ptr is None else check.ptr(ptr, "clouds")
    clouds = 0 if ptr is None else len(ptr) - 1
    _farthest.check_sizes(count=count, num_clouds=clouds)
    indices = empty((count,) if ptr is None else (clouds, count), INT32)
    _farthest(points=points, ptr=ptr, indices=indices, num_points=len(points), num_clouds=clouds, count=count)
    return indices
