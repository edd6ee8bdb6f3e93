"""Holds to `cuda_kernels` the operators that OpenPCDet and mmcv both have.

Each check takes a framework's operators under the names and signatures of `mmcv.ops`, with its `margin` and
`z_at_bottom`. Points lie on a coarse lattice, so that many are equal, equally far, or right on a border.
"""

# Each closure is called in the turn of the loop that makes it.
# ruff: noqa: B023

import itertools
from functools import partial
from math import inf, nan

import cuda_kernels as plain
import pytest
import torch
from torch.testing import assert_close

# Each cloud's points and queries.
STACKS = [([40, 0, 2, 25], [9, 2, 3, 0]), ([0, 30], [0, 7]), ([5, 0], [1, 2]), ([0], [0])]
# Clouds, points and queries.
BATCHES = [(2, 40, 11), (3, 2, 4), (1, 0, 2), (2, 5, 0), (0, 5, 2)]


class Checks(dict):
    """Runs each check once, and learns which entry points of some modules it calls."""

    def __init__(self, *namespaces):
        super().__init__((name[6:], check) for each in namespaces for name, check in each.items() if "check_" in name)
        self._called = {}

    def run(self, name, ops, entry_points):
        if name not in self._called:
            called = set()

            def spy(key, function, *args, **kwargs):
                called.add(key)
                return function(*args, **kwargs)

            with pytest.MonkeyPatch.context() as patch:
                for key in entry_points:
                    patch.setattr(*key, partial(spy, key, getattr(*key)))
                torch.manual_seed(0)
                self[name](ops)
            self._called[name] = called
        return self._called[name]

    def unchecked(self, ops, entry_points):
        called = set().union(*(self.run(name, ops, entry_points) for name in self))
        return sorted(f"{module.__name__}.{name}" for module, name in set(entry_points) - called)


def entry_points_of(module):
    return [name for name in vars(module) if not name.startswith("_")]


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def lattice(*shape):
    return torch.randint(9, (*shape, 3)) / 4


def rows_below(count, *shape):
    return torch.randint(max(count, 1), shape, dtype=torch.int32)


def stacked(counts, queries_counts):
    """Points, queries, and each query with its cloud and that cloud's first row."""
    points, queries = lattice(sum(counts)), lattice(sum(queries_counts))
    clouds = points.split(counts), queries.split(queries_counts), itertools.accumulate([0, *counts])
    each = [(query, own.tolist(), first) for own, its, first in zip(*clouds, strict=False) for query in its.tolist()]
    return points, queries, each


def batched(clouds, size, queries_size):
    points, queries, each = stacked([size] * clouds, [queries_size] * clouds)
    return points.view(clouds, size, 3), queries.view(clouds, queries_size, 3), each


def some_boxes(count):
    """An upright one on the lattice and its twin, one far away, and three empty ones, among `count` at random."""
    upright = [1, 1, 0.75, 2, 1, 1.5, 0]
    odd = [upright, upright, [50, 0, 0, 1, 1, 1, 1], [0] * 7, [1, 1, 1, -2, 2, 2, 0], [1, 1, 1, 2, 2, 2, nan]]
    drawn = torch.rand(count, 7) * torch.tensor([2, 2, 1, 2, 1, 1, 12]) + torch.tensor([0, 0, 0, 0.3, 0.3, 0.3, -6])
    return torch.cat([drawn[:1], torch.tensor(odd), drawn[1:]])


def from_above(boxes):
    return boxes[:, [0, 1, 3, 4, 6]]


def pairwise(measure, a, b):
    return [[measure(one, other) for other in b.tolist()] for one in a.tolist()]


def assert_values(actual, expected, shape):
    assert actual.shape == shape
    assert_close(actual, torch.tensor(expected, dtype=actual.dtype).view(shape), equal_nan=True)


def assert_same_function(actual, expected, *values):
    """In their results and their gradients."""
    results = []
    for function in actual, expected:
        leaves = [each.clone().requires_grad_() for each in values]
        out = function(*leaves)
        results.append((out, *torch.autograd.grad(out, leaves, torch.arange(out.numel()).sin().view(out.shape))))
    assert_close(*results, equal_nan=True)


def refused(pattern, function, *arguments):
    with pytest.raises((ValueError, TypeError), match=pattern):
        function(*arguments)


def check_ball_query(ops):
    for (b, n, m), inner in itertools.product(BATCHES, ops.inner_radii):
        points, queries, each = batched(b, n, m)
        want = [plain.padded(plain.ball(cloud, query, 0.75, inner), 4, 0) for query, cloud, _ in each]
        assert_values(ops.ball_query(inner, 0.75, 4, points, queries), want, (b, m, 4))
    line = torch.tensor([[nan, 0.5, 0, 0.1, 1, inf, 0]])[..., None] * torch.tensor([1, 0, 0])
    for inner in ops.inner_radii:
        want = [plain.padded(plain.ball(line[0].tolist(), query, 1, inner), 5, 0) for query in line[0].tolist()]
        assert_values(ops.ball_query(inner, 1, 5, line, line), want, (1, 7, 5))
    refused(r"xyz has shape \[1, 5, 2\]", ops.ball_query, 0, 1, 4, torch.ones(1, 5, 2), lattice(1, 2))


def check_stack_ball_query(ops):
    for counts in STACKS:
        points, queries, each = stacked(*counts)
        want = [plain.padded(plain.ball(cloud, query, 0.75), 4, -1) for query, cloud, _ in each]
        assert_values(ops.ball_query(0, 0.75, 4, points, queries, *map(ints, counts)), want, (len(each), 4))
    query = partial(ops.ball_query, 0, 1, 4, lattice(5), lattice(3))
    refused("xyz has .* must hold 6 rows", query, ints([3, 3]), ints([1, 2]))
    refused(r"counts of xyz are \[6, -1\]", query, ints([6, -1]), ints([1, 2]))
    refused("idx has shape", query, ints([3, 2]), ints([1, 1]))
    refused("ptr", query, ints([5]), ints([1, 2]))


def check_farthest_points(ops):
    for b, n, m in BATCHES:
        points = lattice(b, n)
        want = [plain.farthest(plain.distance_matrix(cloud), m) for cloud in points.tolist()]
        assert_values(ops.furthest_point_sample(points, m), want, (b, m))
    points = torch.tensor([[[0, 0, 0], [nan, 0, 0], [inf, 0, 0], [1, 0, 0]]])
    assert_values(ops.furthest_point_sample(points, 3), [0, 3, 0], (1, 3))


def assert_neighbours(distances, rows, want, shape):
    assert_values(distances, [[d**0.5 for d, _ in each] for each in want], shape)
    assert_values(rows, [[row for _, row in each] for each in want], shape)


def check_three_nn(ops):
    for b, n, m in BATCHES:
        points, queries, each = batched(b, n, m)
        want = [plain.nearest(cloud, query, 3, (inf, 0)) for query, cloud, _ in each]
        assert_neighbours(*ops.three_nn(queries, points), want, (b, m, 3))
    # SA-SSD was trained on four columns, which the kernel reads three at a time.
    points, queries = lattice(12), lattice(8)
    want = [plain.nearest(points[:9].tolist(), query, 3, (inf, 0)) for query in queries[:6].tolist()]
    assert_neighbours(*ops.three_nn(queries.view(1, 6, 4), points.view(1, 9, 4)), want, (1, 6, 3))


def _taken(features, rows):
    """[cloud, channel, *rows]"""
    clouds = torch.arange(len(rows)).view(-1, *[1] * (rows.dim() - 1))
    return features.transpose(1, 2)[clouds, rows.long()].movedim(-1, 1)


def check_gathers(ops):
    for gather, more in (ops.gather_points, ()), (ops.grouping_operation, (4,)):
        for b, n, m in BATCHES:
            rows = rows_below(n, b, m if n else 0, *more)
            assert_same_function(lambda x: gather(x, rows), lambda x: _taken(x, rows), torch.randn(b, 5, n))
        features, rows = torch.ones(2, 3, 5), rows_below(1, 2, 1, *more)
        refused(r"idx\[0, 0.*\] is 5, but there are 5", gather, features, rows + 5)
        refused(r"idx\[0, 0.*\] is -1", gather, features, rows - 1)
        refused("idx is torch.float32", gather, features, rows + 0.5)
        refused("idx has shape", gather, features[:1], rows)


def check_three_interpolate(ops):
    for b, n, m in BATCHES:
        rows, weights = rows_below(n, b, m if n else 0, 3), torch.rand(b, m if n else 0, 3)
        assert_same_function(
            lambda x: ops.three_interpolate(x, rows, weights),
            lambda x: (_taken(x, rows) * weights[:, None]).sum(3),
            torch.randn(b, 5, n),
        )
    features, rows, weights = torch.ones(2, 3, 5), rows_below(1, 2, 4, 3), torch.ones(2, 4, 3)
    refused(r"idx\[0, 0, 0\] is 5", ops.three_interpolate, features, rows + 5, weights)
    refused("idx has shape", ops.three_interpolate, features, rows[:1], weights[:1])
    refused("weight has shape", ops.three_interpolate, features, rows, weights.view(2, 3, 4))


def check_stack_group(ops):
    """The empty balls of a cloud with no point name its row 0. A GPU reads whatever is there, and we give zeros."""
    for counts in STACKS:
        points, _, each = stacked(*counts)
        rows = ints([rows_below(len(cloud), 4).tolist() for _, cloud, _ in each]).view(-1, 4)
        first, real = ints([first for *_, first in each]), ints([len(cloud) > 0 for _, cloud, _ in each])
        assert_same_function(
            lambda x: ops.grouping_operation(x, rows, *map(ints, counts)),
            lambda x: (x[(rows + first[:, None]) * real[:, None]] * real[:, None, None]).transpose(1, 2),
            torch.randn(len(points), 5),
        )
    group = partial(ops.grouping_operation, torch.ones(5, 2), ints([[0], [2]]))
    refused(r"idx\[1, 0\] is 2, but there are 2", group, ints([3, 2]), ints([1, 1]))
    refused("features has .* must hold 6 rows", group, ints([3, 3]), ints([1, 1]))
    refused("idx has shape", group, ints([3, 2]), ints([1, 0]))
    refused("counts of idx", group, ints([3, 2]), ints([2]))
    refused("counts of idx", group, ints([3, 2]), ints([3, -1]))


def check_overlap(ops):
    for a, b in (some_boxes(9), some_boxes(5)), (some_boxes(1)[:0], some_boxes(1)), (some_boxes(1), some_boxes(1)[:0]):
        want = pairwise(plain.shared_area, from_above(a), from_above(b))
        assert_values(ops.boxes_overlap_bev(a, b), want, (len(a), len(b)))
    refused(r"boxes_b has shape \[2, 5\]", ops.boxes_overlap_bev, torch.ones(2, 7), torch.ones(2, 5))


def check_suppression(ops):
    # These two have an IoU of exactly 0.5.
    halves = torch.tensor([[9.0, 0, 0, 3, 1, 1, 0], [10, 0, 0, 3, 1, 1, 0]])
    for boxes, threshold in itertools.product([torch.cat([some_boxes(30), halves]), halves[:0]], [0.01, 0.2, 0.5]):
        scores, flat = torch.rand(len(boxes)), from_above(boxes).tolist()
        assert ops.nms3d(boxes, scores, threshold).tolist() == plain.suppress(flat, scores, threshold)
        upright = [[*box[:4], 0] for box in flat]
        assert ops.nms3d_normal(boxes, scores, threshold).tolist() == plain.suppress(upright, scores, threshold)
    refused("threshold", ops.nms3d, halves, torch.ones(2), nan)


def scenes(ops):
    """Points [2, n, 3] and boxes [2, m, 7], and for each cloud and box the place of each point."""
    for n, m in (300, 9), (0, 9), (5, 0):
        points, boxes = lattice(2, n), torch.stack([some_boxes(3), some_boxes(3)])[:, :m]
        # Just beside the upright box, and nowhere.
        points[:, :2] = torch.tensor([[2.005, 1, 1], [nan, 1, 1]])[:n]
        yield points, boxes, partial(_places, points, boxes, ops.z_at_bottom)


def _places(points, boxes, z_at_bottom, margin):
    place = partial(plain.place_in_box, margin=margin, z_at_bottom=z_at_bottom)
    return [pairwise(lambda box, point: place(point, box), *each) for each in zip(boxes, points, strict=True)]


def check_points_in_boxes(ops):
    for points, boxes, places in scenes(ops):
        n, m = points.shape[1], boxes.shape[1]
        want = [[next((j for j in range(m) if each[j][i]), -1) for i in range(n)] for each in places(ops.margin)]
        assert_values(ops.points_in_boxes_part(points, boxes), want, (2, n))
        for every, margin in ops.masks:
            want = [[[bool(each[j][i]) for j in range(m)] for i in range(n)] for each in places(margin)]
            assert_values(every(points, boxes), want, (2, n, m))


def check_roi_point_pooling(ops):
    for points, boxes, places in scenes(ops):
        features = torch.randn(*points.shape[:2], 2)
        want, empty = torch.zeros(*boxes.shape[:2], 40, 5), torch.ones(boxes.shape[:2], dtype=torch.int32)
        for cloud, by_box in enumerate(places(ops.margin)):
            for box, each in enumerate(by_box):
                if rows := [row for row, place in enumerate(each) if place]:
                    want[cloud, box], empty[cloud, box] = torch.cat([points, features], 2)[cloud, (rows * 40)[:40]], 0
        assert_close(ops.RoIPointPool3d(40)(points, features, boxes), (want, empty))
    pool = partial(ops.RoIPointPool3d(4), lattice(1, 5))
    refused("features has shape", pool, torch.ones(1, 4, 2), torch.ones(1, 3, 7))
    refused("boxes has shape", pool, torch.ones(1, 5, 2), torch.ones(2, 3, 7))


def _pooled(cells, mode, features):
    out = features.new_zeros(len(cells), 4, 2, 3, 2) + features[:0].sum()
    for box, its_cells in enumerate(cells):
        for (cell, rows), channel in itertools.product(its_cells.items(), range(2)):
            values = features[rows, channel]
            best = max([value for value in values if value > -inf], default=0)
            out[(box, *cell, channel)] = best if mode == "max" else values.mean()
    return out


def check_roi_aware_pooling(ops):
    for (points, boxes, places), mode in itertools.product(scenes(ops), ["max", "avg"]):
        cells = [plain.cells_of_box(each, (4, 2, 3), 4) for each in places(ops.margin)[0]]
        values = torch.tensor([-2.0, -1, 1, *([nan, -inf, inf] if mode == "max" else [])])
        pool = partial(ops.RoIAwarePool3d((4, 2, 3), 4, mode), boxes[0], points[0])
        assert_same_function(pool, partial(_pooled, cells, mode), values[rows_below(len(values), len(points[0]), 2)])
    pool = ops.RoIAwarePool3d((2, 2, 2), 4, "max")
    refused("features has shape", pool, torch.ones(1, 7), lattice(5), torch.ones(4, 2))
    refused("points has shape", pool, torch.ones(1, 7), torch.ones(5, 4), torch.ones(5, 2))
    refused("boxes has shape", pool, torch.ones(1, 8), lattice(5), torch.ones(5, 2))
