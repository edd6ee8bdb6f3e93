"""The operators of PointNet++, as OpenPCDet's and mmcv's CUDA kernels define them. Each fills its caller's tensors.

In a batch, all clouds have one size, and features are [batch, channels, points]. In a stack, the clouds' rows follow
each other, and counts say how many each has. Indices are local to their cloud, unless a function says otherwise.
"""

import math

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn.functional import pad

from .._gather import gather_sum
from .._points import ball_query, farthest_points, knn
from ._tensors import check_indices, check_shape, fill, ranks, rows_of

# Its square is just above the least normal float, so that a ball of this radius holds distance 0 alone.
_LEAST_RADIUS = 1.1e-19
_QUERIES_AT_ONCE = 4096


def _batch(name: str, points: Tensor, batch: int, size: int) -> tuple[Tensor, Tensor]:
    return rows_of(name, points, batch * size, 3), torch.arange(batch + 1) * size


def _ptr(name: str, counts: Tensor, clouds: int | str = "clouds") -> Tensor:
    check_shape(f"the tensor of the counts of {name}", counts, clouds)
    if (counts < 0).any():
        raise ValueError(f"the counts of {name} are {counts.tolist()}, but none may be negative")
    return pad(counts.cumsum(0), (1, 0))


def _stack(name: str, points: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    ptr = _ptr(name, counts)
    return rows_of(name, points, int(ptr[-1]), 3), ptr


def _starts(ptr: Tensor, queries_ptr: Tensor) -> Tensor:
    """The first row of each query's cloud, as a column."""
    return ptr[:-1].repeat_interleave(queries_ptr.diff())[:, None]


def _pad_with_first(found: Tensor) -> Tensor:
    return found.where(found >= 0, found[:, :1])


def _balls(
    points: Tensor, ptr: Tensor, queries: Tensor, queries_ptr: Tensor, inner: float, radius: float, k: int
) -> Tensor:
    """Negative for an empty ball. Distance 0 counts even within the inner radius."""
    found = ball_query(points, queries, radius, k, min_radius=inner, ptr=ptr, queries_ptr=queries_ptr)
    if inner > 0:
        both = torch.cat([found, ball_query(points, queries, _LEAST_RADIUS, k, ptr=ptr, queries_ptr=queries_ptr)], 1)
        both = both.where(both >= 0, len(points)).sort()[0][:, :k]
        found = both.where(both < len(points), -1)
    return _pad_with_first(found) - _starts(ptr, queries_ptr)


def batch_ball_query(
    b: int, n: int, m: int, radius: float, k: int, new_xyz: Tensor, xyz: Tensor, idx: Tensor, inner: float = 0
) -> None:
    """An empty ball keeps what `idx` held."""
    found = _balls(*_batch("xyz", xyz, b, n), *_batch("new_xyz", new_xyz, b, m), inner, radius, k)
    fill("idx", idx, found.where(found >= 0, idx.reshape(found.shape)))


def _fill_balls(idx: Tensor, found: Tensor) -> None:
    """An empty ball is marked by -1 in its first place."""
    check_shape("idx", idx, *found.shape)
    kept = idx.clone()
    kept[:, :1] = -1
    fill("idx", idx, found.where(found >= 0, kept))


def stack_ball_query(
    radius: float, k: int, new_xyz: Tensor, new_counts: Tensor, xyz: Tensor, counts: Tensor, idx: Tensor
) -> None:
    _fill_balls(idx, _balls(*_stack("xyz", xyz, counts), *_stack("new_xyz", new_xyz, new_counts), 0, radius, k))


def voxel_query(
    radius: float, reach: tuple[int, ...], new_xyz: Tensor, xyz: Tensor, new_coords: Tensor, grid: Tensor, idx: Tensor
) -> None:
    """The points in a window of voxels, in the window's order, that are at most `radius` away. Rows are global."""
    check_shape("xyz", xyz, "points", 3)
    check_shape("new_xyz", new_xyz, len(idx), 3)
    check_shape("new_coords", new_coords, len(idx), 4)
    check_indices("new_coords[:, 0]", new_coords[:, 0], len(grid))
    found, limit = torch.full_like(idx, -1), torch.tensor(radius, dtype=torch.float32).square()
    # A margin of one empty window serves every query beyond the grid. NumPy copies windows faster than PyTorch.
    sides = [2 * half + 1 for half in reach]
    padded = np.pad(grid.numpy(), [(side, side) for side in (0, *sides)], constant_values=-1)
    windows = sliding_window_view(padded, (1, *sides))
    corners = (new_coords.numpy() + np.array([-1, *reach]) + 1).clip(0, np.array(windows.shape[:4]) - 1)
    for first in range(0, len(idx), _QUERIES_AT_ONCE):
        cells = windows[tuple(corners[first : first + _QUERIES_AT_ONCE].T)].ravel()
        used = np.flatnonzero(cells >= 0)
        rows, queries = torch.from_numpy(cells[used]), torch.from_numpy(used // math.prod(sides) + first)
        check_indices("point_indices", rows, len(xyz))
        dx, dy, dz = (xyz[rows] - new_xyz[queries]).square().T
        near = ~(dx + dy + dz > limit)
        queries, rows = queries[near], rows[near]
        rank = ranks(queries)
        kept = rank < idx.shape[1]
        found[queries[kept], rank[kept]] = rows[kept]
    _fill_balls(idx, _pad_with_first(found))


def batch_farthest(b: int, n: int, m: int, xyz: Tensor, _temp: Tensor, idx: Tensor) -> None:
    points, ptr = _batch("xyz", xyz, b, n)
    fill("idx", idx, (farthest_points(points, m, ptr=ptr) - ptr[:-1, None]).clamp(min=0))


def stack_farthest(xyz: Tensor, counts: Tensor, samples: Tensor) -> Tensor:
    """Global rows, `samples` of them from each cloud."""
    points, ptr = _stack("xyz", xyz, counts)
    most = max(_ptr("samples", samples, len(counts)).diff().tolist(), default=0)
    return farthest_points(points, most, ptr=ptr).maximum(ptr[:-1, None])[torch.arange(most) < samples[:, None]]


def farthest_by_distances(b: int, n: int, m: int, distances: Tensor, nearest: Tensor, idx: Tensor) -> None:
    """From a matrix [batch, n, n] of any measure, which no index can prune."""
    distances, nearest = rows_of("points_dist", distances, b * n, n), nearest.reshape(b, n)
    taken, starts = torch.zeros(m, b, dtype=torch.int64), torch.arange(b) * n
    for i in range(1, m if n else 0):
        nearest = nearest.fmin(distances[starts + taken[i - 1]])
        taken[i] = nearest.argmax(1)
    fill("idx", idx, taken.T)


def batch_knn(
    b: int, n: int, m: int, k: int, new_xyz: Tensor, xyz: Tensor, dist2: Tensor, idx: Tensor, far: float = math.inf
) -> None:
    """A missing neighbour is the cloud's first point, at `far`."""
    (points, ptr), (queries, queries_ptr) = _batch("xyz", xyz, b, n), _batch("new_xyz", new_xyz, b, m)
    found, squares = knn(points, queries, k, ptr=ptr, queries_ptr=queries_ptr)
    fill("idx", idx, (found - _starts(ptr, queries_ptr)).clamp(min=0))
    fill("dist2", dist2, squares.where(found >= 0, far))


def stack_three_nn(
    new_xyz: Tensor, new_counts: Tensor, xyz: Tensor, counts: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    """Rows are global."""
    (points, ptr), (queries, queries_ptr) = _stack("known", xyz, counts), _stack("unknown", new_xyz, new_counts)
    found, squares = knn(points, queries, 3, ptr=ptr, queries_ptr=queries_ptr)
    fill("idx", idx, found.maximum(_starts(ptr, queries_ptr)))
    fill("dist2", dist2, squares)


def _batch_rows(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2).flatten(0, 1).float()


def _as_batch(rows: Tensor, like: Tensor) -> Tensor:
    return rows.view(len(like), like.shape[2:].numel(), like.shape[1]).transpose(1, 2)


def _check_batch(idx: Tensor, features: Tensor) -> None:
    check_shape("idx", idx, len(features), *idx.shape[1:])
    check_indices("idx", idx, features.shape[2])


def _batch_indices(idx: Tensor, features: Tensor) -> Tensor:
    _check_batch(idx, features)
    return (idx.flatten(1) + torch.arange(len(idx))[:, None] * features.shape[2]).flatten()


def _spread(grad: Tensor, rows: Tensor, weight: Tensor | None, count: int) -> Tensor:
    """The gradient of a gather, or of an interpolation."""
    edges = torch.arange(len(rows)) // (1 if weight is None else 3)
    return gather_sum(grad, edges, rows, None if weight is None else weight.flatten().float(), num_targets=count)


def _interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    check_shape("weight", weight, *idx.shape[:-1], 3)
    return gather_sum(
        features, idx.flatten(), weights=weight.flatten().float(), ptr=torch.arange(0, idx.numel() + 1, 3)
    )


def batch_gather(features: Tensor, idx: Tensor, out: Tensor) -> None:
    """Gathering and grouping, which differ only in the axes of `idx`."""
    _check_batch(idx, features)
    fill("out", out, features.gather(2, idx.flatten(1).long()[:, None].expand(-1, features.shape[1], -1)))


def batch_interpolate(features: Tensor, idx: Tensor, weight: Tensor, out: Tensor) -> None:
    rows = _interpolate(_batch_rows(features), _batch_indices(idx, features).view(idx.shape), weight)
    fill("out", out, _as_batch(rows, out))


def batch_gradient(grad_out: Tensor, idx: Tensor, weight: Tensor | None, grad: Tensor) -> None:
    """Of either of those two."""
    rows = _spread(_batch_rows(grad_out), _batch_indices(idx, grad), weight, len(grad) * grad.shape[2])
    grad += _as_batch(rows, grad)


def batch_gather_gradient(grad_out: Tensor, idx: Tensor, grad: Tensor) -> None:
    batch_gradient(grad_out, idx, None, grad)


def _stack_indices(idx: Tensor, idx_counts: Tensor, counts: Tensor) -> Tensor:
    """Global rows. A cloud with no point has empty balls, which name row 0 of it: those get the row past the last."""
    ptr, idx_ptr = _ptr("features", counts), _ptr("idx", idx_counts, len(counts))
    check_shape("idx", idx, int(idx_ptr[-1]), "samples")
    sizes = counts.repeat_interleave(idx_counts)[:, None]
    check_indices("idx", idx, sizes.clamp(min=1))
    return (idx + _starts(ptr, idx_ptr).where(sizes > 0, ptr[-1])).flatten()


def stack_group(features: Tensor, counts: Tensor, idx: Tensor, idx_counts: Tensor, out: Tensor) -> None:
    rows, total = _stack_indices(idx, idx_counts, counts), int(counts.sum())
    if len(features) < total:
        raise ValueError(f"features has shape {list(features.shape)}, but must hold {total} rows")
    fill("out", out, _as_batch(pad(features[:total], (0, 0, 0, 1)).index_select(0, rows), out))


def stack_group_gradient(grad_out: Tensor, idx: Tensor, idx_counts: Tensor, counts: Tensor, grad: Tensor) -> None:
    total = int(counts.sum())
    grad[:total] += _spread(_batch_rows(grad_out), _stack_indices(idx, idx_counts, counts), None, total + 1)[:-1]


def stack_interpolate(features: Tensor, idx: Tensor, weight: Tensor, out: Tensor) -> None:
    check_indices("idx", idx, len(features))
    fill("out", out, _interpolate(features.float(), idx, weight))


def stack_interpolate_gradient(grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor) -> None:
    check_indices("idx", idx, len(grad))
    grad += _spread(grad_out.float(), idx.flatten(), weight, len(grad))
