"""Searches among clouds of points."""

from ctypes import c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import FLOAT32, FLOATS, INT32, Array, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_knn = Operator(
    "knn",
    (c_int64, "num_points num_queries num_clouds k"),
    (IN, "points queries"),
    (INDEX, "ptr queries_ptr"),
    (OUT, "indices distances workspace"),
    (c_int64, "workspace_bytes points_stride queries_stride indices_stride distances_stride"),
    (c_int32, "index_type reserved"),
)
_check_knn = Checks("knn")


def _xyz(check: Checks, name: str, value: ArrayLike) -> Array:
    rows = check.values(name, value, (name, "3 or more"), {FLOAT32: FLOATS[FLOAT32]})
    if rows.shape[1] < 3:
        raise check.error(f"{name} has {rows.shape[1]} columns, but needs x, y and z")
    return rows[:, :3]


def _clouds(
    check: Checks, points: ArrayLike, queries: ArrayLike, ptr: ArrayLike | None, queries_ptr: ArrayLike | None
) -> dict[str, Any]:
    """The members that say which queries search which points."""
    points, queries = _xyz(check, "points", points), _xyz(check, "queries", queries)
    members = {"points": points, "queries": queries, "num_points": len(points), "num_queries": len(queries)}
    if ptr is None and queries_ptr is None:
        return members
    if ptr is None or queries_ptr is None:
        raise check.error("give both ptr and queries_ptr, or neither")
    ptr = check.indices("ptr", ptr, ("clouds + 1",))
    if not len(ptr):
        raise check.error("ptr is empty, but must start with 0")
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
