"""The stand-ins of patch("extensions") against `cuda_kernels`, called as OpenPCDet and Pointcept call them."""

# Each closure is called in the turn of the loop that makes it.
# ruff: noqa: B023

import importlib
import itertools
import sys
from functools import partial
from math import inf
from types import ModuleType

import cuda_kernels as plain
import pytest
import stand_in_checks
import torch
from stand_in_checks import (
    STACKS,
    Checks,
    assert_neighbours,
    assert_same_function,
    assert_values,
    entry_points_of,
    from_above,
    ints,
    lattice,
    pairwise,
    refused,
    rows_below,
    some_boxes,
    stacked,
)
from torch.testing import assert_close

import lanewise.torch as lt
from lanewise.torch.compat.extensions import _EXTENSIONS


class Differentiable(torch.autograd.Function):
    """`backward(grad_out, grad)` must add to what `grad` holds."""

    @staticmethod
    def forward(ctx, features, out, forward, backward):
        ctx.shape, ctx.add_gradient = features.shape, backward
        forward(features, out)
        return out.clone()

    @staticmethod
    def backward(ctx, grad_out):
        grad = torch.ones(ctx.shape)
        ctx.add_gradient(grad_out.contiguous(), grad)
        return grad - 1, None, None, None


def unset(*shape, dtype=torch.float32):
    """For an output that the framework does not clear."""
    return torch.full(shape, 77, dtype=dtype)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def filled(out, function, *arguments):
    function(*arguments, out)
    return out


class OpenPCDet:
    """Its calls of the extensions, under the names that `stand_in_checks` uses."""

    margin, z_at_bottom, inner_radii = 1e-5, False, (0,)

    def __init__(self, modules):
        vars(self).update(modules)
        self.batch, self.stack = self.pointnet2_batch_cuda, self.pointnet2_stack_cuda
        self.masks = [(self.points_in_boxes_cpu, 1e-2)]

    def ball_query(self, _inner, radius, k, xyz, new_xyz, counts=None, new_counts=None):
        idx = zeros(*new_xyz.shape[:-1], k)
        if counts is None:
            return filled(idx, self.batch.ball_query_wrapper, *xyz.shape[:2], idx.shape[1], radius, k, new_xyz, xyz)
        sizes = len(counts), len(idx), radius, k
        return filled(idx, self.stack.ball_query_wrapper, *sizes, new_xyz, new_counts, xyz, counts)

    def furthest_point_sample(self, xyz, m):
        b, n, _ = xyz.shape
        names = "farthest_point_sampling_wrapper", "furthest_point_sampling_wrapper"
        first, *others = (
            filled(unset(b, m, dtype=torch.int32), getattr(*each), b, n, m, xyz, torch.full((b, n), 1e10))
            for each in itertools.product([self.batch, self.stack], names)
        )
        assert_close(others, [first] * 3)
        return first

    def three_nn(self, unknown, known):
        b, n, _ = unknown.shape
        dist2, idx = unset(b, n, 3), unset(b, n, 3, dtype=torch.int32)
        self.batch.three_nn_wrapper(b, n, known.shape[1], unknown, known, dist2, idx)
        return dist2.sqrt(), idx

    def _gather(self, name, features, idx):
        sizes = len(idx), *features.shape[1:], *idx.shape[1:]
        return Differentiable.apply(
            features,
            unset(*sizes[:2], *idx.shape[1:]),
            lambda x, out: getattr(self.batch, f"{name}_points_wrapper")(*sizes, x, idx, out),
            lambda x, out: getattr(self.batch, f"{name}_points_grad_wrapper")(*sizes, x, idx, out),
        )

    def gather_points(self, features, idx):
        return self._gather("gather", features, idx)

    def grouping_operation(self, features, idx, counts=None, idx_counts=None):
        if counts is None:
            return self._gather("group", features, idx)
        b, (m, k), (n, c) = len(idx_counts), idx.shape, features.shape
        return Differentiable.apply(
            features,
            unset(m, c, k),
            lambda x, out: self.stack.group_points_wrapper(b, m, c, k, x, counts, idx, idx_counts, out),
            lambda x, out: self.stack.group_points_grad_wrapper(b, m, c, n, k, x, idx, idx_counts, counts, out),
        )

    def three_interpolate(self, features, idx, weight):
        (b, c, m), n = features.shape, idx.shape[1]
        return Differentiable.apply(
            features,
            unset(b, c, n),
            lambda x, out: self.batch.three_interpolate_wrapper(b, c, m, n, x, idx, weight, out),
            lambda x, out: self.batch.three_interpolate_grad_wrapper(b, c, n, m, x, idx, weight, out),
        )

    def boxes_overlap_bev(self, a, b):
        return filled(torch.zeros(len(a), len(b)), self.iou3d_nms_cuda.boxes_overlap_bev_gpu, a, b)

    def nms3d(self, boxes, scores, threshold, name="nms_gpu"):
        order, keep = scores.argsort(descending=True), unset(len(boxes), dtype=torch.int64)
        return order[keep[: getattr(self.iou3d_nms_cuda, name)(boxes[order], keep, threshold)]]

    def nms3d_normal(self, *arguments):
        return self.nms3d(*arguments, "nms_normal_gpu")

    def points_in_boxes_part(self, points, boxes):
        return filled(zeros(*points.shape[:2]) - 1, self.roiaware_pool3d_cuda.points_in_boxes_gpu, boxes, points)

    def points_in_boxes_cpu(self, points, boxes):
        out = zeros(*boxes.shape[:2], points.shape[1])
        for each in zip(boxes, points, out, strict=True):
            self.roiaware_pool3d_cuda.points_in_boxes_cpu(*each)
        return out.transpose(1, 2)

    def RoIPointPool3d(self, count):
        def pool(points, features, boxes):
            out, empty = torch.zeros(*boxes.shape[:2], count, 3 + features.shape[2]), zeros(*boxes.shape[:2])
            self.roipoint_pool3d_cuda.forward(points, boxes, features, out, empty)
            return out, empty

        return pool

    def RoIAwarePool3d(self, shape, slots, mode):
        def pool(rois, points, features):
            argmax, lists = zeros(len(rois), *shape, features.shape[1]), zeros(len(rois), *shape, slots)
            extension, method = self.roiaware_pool3d_cuda, ["max", "avg"].index(mode)
            return Differentiable.apply(
                features,
                argmax.float(),
                lambda x, out: extension.forward(rois, points, x, argmax, lists, out, method),
                lambda x, out: extension.backward(lists, argmax, x, out, method),
            )

        return pool


def check_other_overlaps(ops):
    a, b = some_boxes(9), some_boxes(9)
    for name in "boxes_iou_bev_gpu", "boxes_iou_bev_cpu":
        out = filled(torch.zeros(15, 4), getattr(ops.iou3d_nms_cuda, name), a, b[:4])
        assert_values(out, pairwise(plain.iou, from_above(a), from_above(b[:4])), (15, 4))
    for name, measure in [
        ("boxes_aligned_overlap_bev_gpu", plain.shared_area),
        ("paired_boxes_overlap_bev_gpu", plain.shared_area),
        ("boxes_aligned_iou_bev_cpu", plain.iou),
    ]:
        aligned = partial(filled, torch.zeros(15, 1), getattr(ops.iou3d_nms_cuda, name))
        assert_values(aligned(a, b), list(map(measure, from_above(a).tolist(), from_above(b).tolist())), (15, 1))
        refused("15.*4|4.*15", aligned, a, b[:4])


def check_evaluation(ops):
    """Headings are clockwise, and the kernel takes the query box first."""
    measures = {
        -1: plain.iou,
        0: lambda a, b: plain.share_of_first(b, a),
        1: plain.share_of_first,
        2: plain.shared_area,
    }
    modules = ops.kitti_object_eval_python, ops.kitti_utils, ops.once_eval
    for module, criterion, count in itertools.product(modules, measures, [10, 0]):
        a, b = from_above(some_boxes(4)[:count]).double(), from_above(some_boxes(2)).double()
        out = torch.from_numpy(module.rotate_iou_gpu_eval(a.numpy(), b.numpy(), criterion=criterion))
        a[:, 4], b[:, 4] = -a[:, 4], -b[:, 4]
        assert out.dtype == torch.float32
        assert_values(out, pairwise(measures[criterion], a, b), (count, 8))


def check_voxel_query(ops):
    used = torch.rand(2, 4, 5, 6) < 0.4
    grid = (used.flatten().cumsum(0).view(used.shape) - 1).where(used, -1).int()
    rows = {tuple(site): row for row, site in enumerate(used.nonzero().tolist())}
    points, queries = lattice(len(rows)), lattice(60)
    sites = torch.stack([torch.randint(2, (60,)), *(torch.randint(-2, size + 2, (60,)) for size in (4, 5, 6))], 1).int()

    def query(points, queries, sites):
        sizes = len(sites), 4, 5, 6, 3, 1.25, 1, 2, 3
        return filled(zeros(len(sites), 3), ops.stack.voxel_query_wrapper, *sizes, queries, points, sites, grid)

    each = zip(queries.tolist(), sites.tolist(), strict=True)
    want = [plain.padded(plain.voxel_ball(points.tolist(), q, 1.25, rows, at, (1, 2, 3)), 3, -1) for q, at in each]
    # Enough of them to be taken in several parts.
    for copies in 0, 1, 70:
        found = query(points, queries.repeat(copies, 1), sites.repeat(copies, 1))
        assert_values(found, want * copies, (60 * copies, 3))
    refused(r"new_coords.* is 2, but", query, points, queries[:1], ints([[2, 0, 0, 0]]))
    refused("point_indices", query, points[:3], queries, sites)
    refused("new_xyz has shape", query, points, queries[:3], sites)


def check_stack_farthest_points(ops):
    for counts, samples in STACKS:
        points, firsts = lattice(sum(counts)), itertools.accumulate([0, *counts])
        clouds = zip(points.split(counts), samples, firsts, strict=False)
        want = [first + i for own, m, first in clouds for i in plain.farthest(plain.distance_matrix(own.tolist()), m)]
        idx, temp = unset(sum(samples), dtype=torch.int32), torch.full([len(points)], 1e10)
        ops.stack.stack_farthest_point_sampling_wrapper(points, temp, ints(counts), idx, ints(samples))
        assert_values(idx, want, (sum(samples),))
        assert_close(ops.pointops.farthest_point_sampling(points, *_offsets(counts, samples)), idx)
    refused("counts of samples", ops.pointops.farthest_point_sampling, lattice(5), ints([2, 5]), ints([2]))
    refused("counts of samples", ops.pointops.farthest_point_sampling, lattice(5), ints([2, 5]), ints([2, 1]))


def check_stack_three_nn(ops):
    for counts, new_counts in STACKS:
        points, queries, each = stacked(counts, new_counts)
        dist2, idx = torch.zeros(len(each), 3), zeros(len(each), 3)
        ops.stack.three_nn_wrapper(queries, ints(new_counts), points, ints(counts), dist2, idx)
        want = [plain.nearest(cloud, query, 3, (inf, first), first) for query, cloud, first in each]
        assert_neighbours(dist2.sqrt(), idx, want, idx.shape)


def check_stack_interpolate(ops):
    def interpolate(idx, weight, features):
        return Differentiable.apply(
            features,
            torch.zeros(len(idx), 5),
            lambda x, out: ops.stack.three_interpolate_wrapper(x, idx, weight, out),
            lambda x, out: ops.stack.three_interpolate_grad_wrapper(x, idx, weight, out),
        )

    for n, m in (7, 20), (7, 0), (0, 0):
        idx, weight = rows_below(n, m, 3), torch.rand(m, 3)
        ours = partial(interpolate, idx, weight)
        assert_same_function(ours, lambda x: (x[idx] * weight[..., None]).sum(1), torch.randn(n, 5))
    refused(r"idx\[0, 2\] is 7", interpolate, ints([[0, 1, 7]]), torch.ones(1, 3), torch.ones(7, 5))
    refused("weight has shape", interpolate, ints([[0, 1, 2]]), torch.ones(1, 2), torch.ones(7, 5))


def check_rank_in_group(ops):
    for groups in torch.randint(9, (50,)).tolist(), []:
        out = filled(zeros(len(groups)).long() - 1, ops.ingroup_inds_cuda.forward, ints(groups).long())
        assert out.tolist() == [groups[:row].count(group) for row, group in enumerate(groups)]


def check_bev_pool(ops):
    """An interval goes to the cell (h, w, d, b) of its first row. Rows outside every interval count for nothing."""
    shape, x = (2, 3, 4, 5), torch.randn(12, 2, requires_grad=True)
    cells = torch.stack([rows_below(size, 12) for size in (4, 5, 3, 2)], 1)
    starts, lengths = [0, 3, 5, 11], [3, 1, 5, 1]
    cells[starts] = ints([[3, 4, 2, 1], [0, 0, 0, 0], [1, 2, 0, 1], [2, 1, 1, 0]])
    want, grad = torch.zeros(*shape, 2), torch.randn(*shape, 2)
    for start, length in zip(starts, lengths, strict=True):
        h, w, d, b = cells[start]
        want[b, d, h, w] = x[start : start + length].sum(0)
    pool, rest = ops.bev_pool_ext.bev_pool_forward, (ints(lengths), ints(starts), *shape)
    assert_close(pool(x.detach(), cells, *rest), want)
    assert_close(ops.bev_pool_ext.bev_pool_backward(grad, cells, *rest), torch.autograd.grad(want, x, grad)[0])
    assert_close(pool(x.detach()[:0], cells[:0], ints([]), ints([]), *shape), want * 0)
    refused("geom_feats.* is 2", pool, x, cells + 1, *rest)
    refused("intervals", pool, x, cells, ints([2]), ints([11]), *shape)
    refused("interval_lengths.* is -1", pool, x, cells, ints([-1]), ints([0]), *shape)
    refused("interval_starts has shape", pool, x, cells, ints([1, 1]), ints([0]), *shape)
    refused("geom_feats has shape", pool, x, cells[:, :3], *rest)
    refused("x has shape", pool, x[1:], cells, *rest)
    refused("out_grad has shape", ops.bev_pool_ext.bev_pool_backward, grad.transpose(2, 3), cells, *rest)


def check_bev_pool_v2(ops):
    """Intervals are the runs of one cell. On the way back they are those of one pixel, except in some forks."""
    depth, feat = torch.rand(1, 2, 3, 2, 2, requires_grad=True), torch.randn(1, 2, 2, 2, 5, requires_grad=True)
    depths, pixels, cells = ranks = torch.stack([torch.randperm(24)[:20].int(), rows_below(8, 20), rows_below(12, 20)])
    products = depth.view(-1, 1)[depths] * feat.view(-1, 5)[pixels]
    want, grad = torch.zeros(12, 5).index_add(0, cells, products).view(1, 1, 3, 4, 5), torch.randn(1, 1, 3, 4, 5)

    def runs(keys):
        lengths = keys.unique(return_counts=True)[1].int()
        return *ranks[:, keys.argsort()], lengths, lengths.cumsum(0).int() - lengths

    pool = ops.bev_pool_v2_ext.bev_pool_v2_forward
    for keys in pixels, cells:
        out, *grads = map(torch.zeros_like, (want, depth, feat))
        pool(depth, feat, out, *runs(cells))
        ops.bev_pool_v2_ext.bev_pool_v2_backward(grad, *grads, depth, feat, *runs(keys))
        assert_close((out, *grads), (want, *torch.autograd.grad(want, (depth, feat), grad, retain_graph=True)))
    refused("ranks_depth has shape", pool, depth, feat, out, depths[1:], *runs(cells)[1:])
    refused("ranks_feat.* is 8", pool, depth, feat, out, depths, pixels * 0 + 8, *runs(cells)[2:])


def check_samplers(ops):
    """These only pass their arguments to operators that have references of their own."""

    def case(operator, shapes, starts, *sizes):
        value, places, weights = leaves = [torch.rand(65, *each, requires_grad=True) for each in sizes]
        inputs = value, torch.tensor(shapes), torch.tensor(starts), places, weights
        grad = torch.randn_like(out := operator(*inputs))
        return [each.detach() for each in inputs], grad, (out, *torch.autograd.grad(out, leaves, grad))

    inputs, grad, want = case(lt.deformable_attention, [[2, 3]], [0], (6, 2, 4), (3, 2, 1, 4, 2), (3, 2, 1, 4))
    module = ops.MultiScaleDeformableAttention
    assert_close((module.ms_deform_attn_forward(*inputs, 64), *module.ms_deform_attn_backward(*inputs, grad, 64)), want)

    inputs, grad, want = case(lt.deformable_aggregation, [[[2, 3]]], [[0]], (6, 4), (3, 4, 1, 2), (3, 4, 1, 1, 2))
    module, grads = ops.deformable_aggregation_ext, [torch.zeros_like(each) for each in want[1:]]
    module.deformable_aggregation_backward(*inputs, grad, *grads)
    assert_close((module.deformable_aggregation_forward(*inputs), *grads), want)


def _offsets(*counts):
    return [torch.tensor(each).cumsum(0) for each in counts]


def check_pointops(ops):
    """A missing neighbour is row -1: zeros in a group, and the last row in an interpolation."""
    for counts in STACKS:
        points, queries, each = stacked(*counts)
        (ends, new_ends), features = _offsets(*counts), torch.randn(len(points), 5)
        want = [plain.nearest(cloud, query, 4, (1e10, -1), first) for query, cloud, first in each]
        idx, distances = ops.pointops.knn_query(4, points, ends, queries, new_ends)
        assert_neighbours(distances, idx, want, (len(each), 4))
        assert_close(ops.pointops.knn_query(4, points, ends), ops.pointops.knn_query(4, points, ends, points, ends))

        def group(x, xyz, new_xyz):
            return torch.cat([xyz[idx] - new_xyz[:, None], x[idx]], 2) * (idx >= 0)[..., None]

        for ours in (
            lambda x, xyz, new_xyz: ops.pointops.grouping(idx, x, xyz, new_xyz, with_xyz=True),
            lambda x, xyz, new_xyz: ops.pointops.knn_query_and_group(x, xyz, ends, new_xyz, new_ends, None, 4, True)[0],
        ):
            assert_same_function(ours, group, features, points, queries)
        groups = ops.pointops.knn_query_and_group(features, points, idx=idx)
        assert_close(groups, (group(features, points, queries)[..., 3:], idx))
        weights = 1 / (distances[:, :3, None] + 1e-8)
        assert_same_function(
            lambda x: ops.pointops.interpolation(points, queries, x, ends, new_ends),
            lambda x: (x[idx[:, :3]] * (weights / weights.sum(1, keepdim=True))).sum(1),
            features,
        )
    for row in 5, -2:
        refused(rf"idx\[0, 1\] is {row}", ops.pointops.grouping, ints([[0, row]]), torch.ones(5, 2), lattice(5))
    refused("ptr", ops.pointops.knn_query, 2, lattice(5), ints([3, 9]))


def check_point_group(ops):
    """A ball holds at most 1000 rows."""
    query, cluster = ops.pointgroup_ops.ballquery_batch_p, ops.pointgroup_ops.bfs_cluster
    for counts, _ in STACKS:
        points, labels = lattice(sum(counts)), rows_below(2, sum(counts))
        ptr, cloud = [0, *itertools.accumulate(counts)], torch.repeat_interleave(ints(counts))
        each = zip(points.tolist(), cloud.tolist(), strict=True)
        balls = [[ptr[c] + i for i in plain.ball(points[ptr[c] : ptr[c + 1]].tolist(), at, 0.75)] for at, c in each]
        idx, start_len = query(points, cloud, ints(ptr), 0.75, 1)
        assert [idx[start : start + length].tolist() for start, length in start_len] == balls
        want = plain.clusters(labels, balls, 3)
        members = ints([(i, row) for i, rows in enumerate(want) for row in rows]).view(-1, 2)
        assert_close(cluster(labels, idx, start_len, 3), (members, ints([0, *itertools.accumulate(map(len, want))])))
    idx, start_len = query(torch.zeros(1001, 3), zeros(1001), ints([0, 1001]), 1, 300)
    assert_close((idx, start_len[:, 1]), (torch.arange(1000).int().repeat(1001), zeros(1001) + 1000))
    refused("batch_idxs", query, lattice(2), ints([0, 1]), ints([0, 2]), 1, 1)
    refused("ball_query_idxs", cluster, zeros(1), ints([1]), ints([[0, 1]]), 1)
    refused("start_len", cluster, zeros(1), ints([0]), ints([[0, 2]]), 1)


CHECKS = Checks(vars(stand_in_checks), globals())


@pytest.fixture(scope="module")
def served():
    """Each extension, by the first part of its pattern, and every entry point."""
    lt.patch("extensions")
    names = [pattern.lstrip("*.") for pattern in _EXTENSIONS]
    with pytest.MonkeyPatch.context() as patch:
        for package in {name.rpartition(".")[0] for name in names} - {""}:
            patch.setitem(sys.modules, package, ModuleType(package))
            sys.modules[package].__path__ = []
        modules = {name.partition(".")[0]: importlib.import_module(name) for name in names}
    yield OpenPCDet(modules), [(module, name) for module in modules.values() for name in entry_points_of(module)]
    for name in names:
        del sys.modules[name]


@pytest.mark.parametrize("name", CHECKS)
def test_stand_in(name, served):
    assert CHECKS.run(name, *served)


def test_every_entry_point_is_checked(served):
    assert CHECKS.unchecked(*served) == []


def test_an_entry_point_that_is_lacking_imports_and_then_names_itself(served):
    from pointops import attention_fusion_step

    with pytest.raises(NotImplementedError, match=r"pointops\.attention_fusion_step"):
        attention_fusion_step(lattice(3), index=2)
