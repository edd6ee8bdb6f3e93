"""Pointcept's `pointgroup_ops`, with which PointGroup's heads join points into instances."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._points import ball_query
from ._tensors import check_indices

_MOST_NEIGHBOURS = 1000
# Their padded balls take 64 MB.
_QUERIES_AT_ONCE = 16384


def ballquery_batch_p(
    coords: Tensor, batch_idxs: Tensor, batch_offsets: Tensor, radius: float, _mean_active: int
) -> tuple[Tensor, Tensor]:
    """The rows in each point's ball, one ball after another, and each ball's start and length."""
    if batch_idxs.shape != coords.shape[:1]:
        raise ValueError(f"batch_idxs has shape {list(batch_idxs.shape)}, but there are {len(coords)} points")
    check_indices("batch_idxs", batch_idxs, len(batch_offsets) - 1)
    check_indices("batch_offsets", batch_offsets, len(coords) + 1)
    coords, rows, lengths = coords.float(), [torch.zeros(0).int()], [torch.zeros(0).long()]
    clouds, counts = batch_idxs.unique_consecutive(return_counts=True)
    for cloud, run in zip(clouds, coords.split(counts.tolist()), strict=True):
        start, end = batch_offsets[cloud : cloud + 2].tolist()
        for queries in run.split(_QUERIES_AT_ONCE):
            found = ball_query(coords[start:end], queries, radius, _MOST_NEIGHBOURS)
            rows.append(found[found >= 0] + start)
            lengths.append((found >= 0).sum(1))
    length = torch.cat(lengths)
    return torch.cat(rows), torch.stack([length.cumsum(0) - length, length], 1).int()


def bfs_cluster(
    semantic_label: Tensor, ball_query_idxs: Tensor, start_len: Tensor, threshold: int
) -> tuple[Tensor, Tensor]:
    """(cluster, row) for each member, breadth first, and where each cluster starts. A full ball may leave out a point
    whose own ball holds its centre, so these are not the connected components."""
    if semantic_label.shape != start_len.shape[:1]:
        raise ValueError(f"semantic_label has shape {list(semantic_label.shape)}, but there are {len(start_len)} balls")
    check_indices("ball_query_idxs", ball_query_idxs, len(start_len))
    check_indices("start_len's running sums", start_len.cumsum(1), len(ball_query_idxs) + 1)
    labels, neighbours, balls = semantic_label.numpy(), ball_query_idxs.numpy(), start_len.tolist()
    free, members = np.ones(len(balls), bool), []
    sizes: list[int] = []
    for seed in filter(free.__getitem__, range(len(balls))):
        cluster, free[seed] = [seed], False
        for row in cluster:
            start, length = balls[row]
            near = neighbours[start : start + length]
            near = near[free[near] & (labels[near] == labels[seed])]
            free[near] = False
            cluster.extend(dict.fromkeys(near.tolist()))
        if len(cluster) >= threshold:
            members += [(len(sizes), row) for row in cluster]
            sizes.append(len(cluster))
    return torch.tensor(members, dtype=torch.int32).view(-1, 2), pad(torch.tensor(sizes).int().cumsum(0), (1, 0)).int()


ENTRY_POINTS: dict[str, Any] = {each.__name__: each for each in (ballquery_batch_p, bfs_cluster)}
