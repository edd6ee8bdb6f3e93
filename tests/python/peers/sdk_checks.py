"""DrivingSDK's own functions under patch("mx_driving"), against plain statements of its conventions."""

# Each closure is called in the turn of the loop that makes it.
# ruff: noqa: B023

import itertools
import math
import re
from functools import partial
from math import inf, nan
from pathlib import Path

import cuda_kernels as plain
import mx_driving as sdk
import pytest
import torch
import torch_npu
from stand_in_checks import assert_same_function, assert_values, ints, lattice, pairwise, refused, rows_below
from torch.nn import functional
from torch.testing import assert_close
from torch_npu.testing import testcase


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_an_npu_is_the_cpu(tmp_path):
    x, leaf = torch.ones(2), torch.ones(2, device="npu:0", requires_grad=True)
    for moved in x.npu(), x.to("npu"), x.to(device="npu:0"):
        moved += 1
    assert x.tolist() == [1, 1] and leaf.npu() is leaf and x.cuda().is_cpu
    assert torch.device("npu", 0) == torch.nn.Linear(1, 1).npu().to("npu").weight.device == x.device
    torch.save(x, tmp_path / "x")
    assert torch.load(tmp_path / "x", map_location="npu:0").is_cpu
    for autocast in torch.autocast("npu", torch.float16), torch.npu.amp.autocast():
        with autocast:
            assert (x[None] @ x[:, None]).dtype == torch.float32
    assert not torch.npu.is_available()
    assert_close(torch.compile(lambda x: x.to("cpu") + 1, backend="eager", fullgraph=True)(x), x + 1)


def test_what_is_lacking_is_named_and_listed():
    with pytest.raises(NotImplementedError, match=r"mx_driving\._C\.npu_hypot"):
        sdk.hypot(torch.ones(1), torch.ones(1))
    with pytest.raises(NotImplementedError, match=r"torch_npu\.npu_rms_norm"):
        torch_npu.npu_rms_norm()
    source = "".join(path.read_text() for path in Path(sdk.__path__[0], "ops").glob("*.py"))
    lacking = set(re.findall(r"mx_driving\._C\.(\w+)", source)) - set(vars(sdk._C))
    page = (Path(__file__).parents[3] / "docs/drivingsdk.md").read_text().partition("## What is lacking")[2]
    assert {name for name in lacking if not re.search("_(backward|grad)", name) and f"`{name}`" not in page} == set()


def test_the_rule_of_its_tests():
    compare, x = testcase.TestCase().assertRtolEqual, torch.full((20000,), 100.0)
    compare(x, x + 0.005)
    compare(x, x + (torch.arange(20000) < 2))
    compare(x.half(), x.half() + 0.0625)
    for wrong in (
        x + (torch.arange(20000) < 3),
        x + 0.02,
        x.double(),
        x[1:],
        x * inf,
        x.index_fill(0, ints([0]).long(), nan),
    ):
        with pytest.raises(AssertionError):
            compare(x, wrong)


def test_fused_layers():
    for shape in (2, 3), (2000, 1000):
        assert_same_function(sdk.npu_add_relu, lambda x, y: (x + y).relu(), torch.randn(shape), torch.randn(shape))
    assert sdk._C.npu_add_relu_grad(torch.tensor([0.0, 2]), torch.tensor([3.0, 4])).tolist() == [0, 4]
    assert sdk.npu_max_pool2d(torch.arange(9.0).view(1, 1, 3, 3), 3, 2, 1).flatten().tolist() == [4, 5, 7, 8]
    assert_same_function(sdk.npu_batch_matmul, torch.matmul, torch.randn(2, 5, 4, 4), torch.randn(2, 5, 4, 1))


def test_deformable_sampling():
    def sampled(value, locations, weights):
        maps = value[:, :, 0].mT.unflatten(2, (2, 3))
        return (
            (
                functional.grid_sample(maps, locations[:, :, 0, 0] * 2 - 1, align_corners=False)
                * weights[:, None, :, 0, 0]
            )
            .sum(3)
            .mT
        )

    def attention(value, *rest):
        return sdk.multi_scale_deformable_attn(value, ints([[2, 3]]), ints([0]), *rest)

    def aggregation(value, locations, weights):
        sides = locations[:, :, 0].transpose(2, 3), weights[:, :, 0, 0, :, None, None, None]
        return sdk.deformable_aggregation(value[:, :, 0], ints([[[2, 3]]]), ints([[0]]), *sides)

    inputs = torch.randn(65, 6, 1, 4), torch.rand(65, 3, 1, 1, 2, 2), torch.rand(65, 3, 1, 1, 2)
    assert_same_function(attention, sampled, *inputs)
    assert_same_function(aggregation, sampled, *inputs)
    assert_same_function(attention, sampled, inputs[0], torch.rand(65, 3, 1, 2, 2, 2), torch.rand(65, 3, 1, 2, 2))
    refused("attention_weights has shape", attention, *inputs[:2], inputs[2][:, :2])


def test_bev_pooling():
    def pooled(rows, cells):
        return rows.new_zeros(48, 8).index_add(0, cells, rows).view(2, 2, 3, 4, 8).movedim(4, 1)

    def weighted(depth, feat):
        return pooled(depth.flatten()[ranks[0], None] * feat.view(-1, 8)[ranks[1]], cells)

    cells, shape = rows_below(48, 30).sort()[0], (2, 2, 3, 4, 8)
    geom = torch.stack(torch.unravel_index(cells, shape[:4]), 1)[:, [2, 3, 1, 0]].int()
    for pool in (
        (lambda rows: sdk.bev_pool(rows, geom, *shape[:4])),
        lambda rows: sdk.bev_pool_v3(None, rows, None, None, geom, shape),
    ):
        assert_same_function(pool, partial(pooled, cells=cells), torch.randn(30, 8))
    ranks, lengths = (rows_below(24, 30), rows_below(12, 30), cells), cells.unique(return_counts=True)[1]
    inputs = torch.rand(2, 1, 2, 2, 3), torch.randn(2, 1, 2, 3, 8)
    assert_same_function(
        lambda *both: sdk.bev_pool_v2(*both, *ranks, shape, lengths.cumsum(0) - lengths, lengths), weighted, *inputs
    )
    assert_same_function(lambda *both: sdk.bev_pool_v3(*both, *ranks, shape), weighted, *inputs)
    refused(r"ranks_feat\[0\] is 12", sdk.bev_pool_v3, *inputs, ranks[0], ranks[1] * 0 + 12, cells, shape)
    refused(r"ranks_bev\[0\] is 48", sdk.bev_pool_v2, *inputs, *ranks[:2], cells * 0 + 48, shape, ints([0]), ints([30]))
    refused("ranks_depth is None", sdk.bev_pool_v3, *inputs, None, *ranks[1:], shape)

    def pillars(features):
        out = features.new_zeros(2, 5, 2, 3)
        for item, point in itertools.product(range(2), range(40)):
            x, y, z = places[item, point].tolist()
            if 0 <= x < 3 and 0 <= y < 2 and z == 0:
                out[item, :, y, x] += features[item, point]
        return out

    places = rows_below(60, 2, 40, 3) % ints([5, 4, 3]) - 1
    assert_same_function(
        lambda each: sdk.npu_voxel_pooling_train(places, each, (3, 2, 1)), pillars, torch.randn(2, 40, 5)
    )


@pytest.mark.parametrize("axes, dim", [((4,), 0), ((4, 1), 0), ((4, 3), 0), ((4, 3), -1), ((4, 3, 2), 1)])
def test_scatter_add_and_mean(axes, dim):
    src, index, axis = torch.randn(4, 3, 2), rows_below(5, *axes), dim % len(axes)
    spread = index.view(*axes, *[1] * (3 - len(axes))).expand_as(src).long()
    zeros = torch.zeros(*src.shape[:axis], 6, *src.shape[axis + 1 :])
    counts = zeros.scatter_add(axis, spread, torch.ones_like(src)).clamp(min=1)
    for ours, divisor in (sdk.scatter_add, 1), (sdk.scatter_mean, counts):
        assert_same_function(
            lambda x: ours(x, index, None, dim, 6), lambda x: zeros.scatter_add(axis, spread, x) / divisor, src
        )
        assert ours(src, index, None, dim).shape[axis] == index.max() + 1
        out = zeros + 1
        assert_close([ours(src, index, out, dim), out], [(zeros + 1).scatter_add(axis, spread, src) / divisor] * 2)
        refused(r"index\[.*\] is 6", ours, src, index * 0 + 6, None, dim, 6)
        refused("index has shape", ours, src[1:], index, None, dim)
        refused("out has shape", ours, src, index, zeros[..., :1], dim)
        refused("dim is 3", ours, src, index, None, 3)


def test_scatter_max_keeps_the_last_and_turns_minus_infinity_into_0():
    updates, indices = torch.tensor([[-1], [-3], [-1], [-inf], [5]], requires_grad=True), ints([0, 0, 0, 2, 3])
    out, arg = sdk.scatter_max(updates, indices)
    assert (out.T.tolist(), arg.T.tolist()) == ([[-1, 0, 0, 5]], [[2, 5, 5, 4]])
    out.backward(torch.tensor([[1.0], [2], [3], [4]]))
    assert updates.grad.T.tolist() == [[0, 0, 1, 0, 4]]
    out, arg = sdk.scatter_max(updates, indices, torch.tensor([[7], [-2], [-inf], [5]]))
    assert (out.T.tolist(), arg.T.tolist()) == ([[7, -2, 0, 5]], [[5, 5, 5, 4]])
    refused("indices has shape", sdk.scatter_max, updates, indices.expand(5, 5))


def test_graph_softmax_and_index_select():
    src, index = torch.randn(6, 8), ints([9, 2, 9, 2, 9, 2])
    assert_same_function(lambda x: sdk.graph_softmax(x, index), lambda x: x.view(3, 16).softmax(0).view(6, 8), src)
    assert_same_function(lambda x: sdk.npu_index_select(x, 0, index % 6), lambda x: x[index % 6], src)
    refused(r"index\[0\] is 9", sdk.npu_index_select, src, 0, index)


@pytest.mark.parametrize("reduce", ["max", "sum", "mean"])
def test_dynamic_scatter_drops_what_a_code_cannot_hold(reduce):
    coors = ints([[2047, 1, 255], [0, 2047, 3], [0, 0, 256], [2047, 1, 255], [1, -1, 0], [2048, 0, 0]])
    merge = getattr(torch, reduce.replace("max", "amax"))
    assert_same_function(
        lambda x: sdk.dynamic_scatter(x, coors, reduce)[0],
        lambda x: torch.stack([x[1], merge(x[::3], 0)]),
        torch.randn(6, 9),
    )
    assert_close(sdk.dynamic_scatter(torch.ones(6, 1), coors, reduce)[1], coors[[1, 0]])
    refused("coors is torch.float32", sdk.dynamic_scatter, torch.ones(6, 1), coors.float(), reduce)
    refused("feats has shape", sdk.dynamic_scatter, torch.ones(5, 1), coors, reduce)


def test_voxelization():
    points, grid = torch.tensor([[2.5, 1, 0.5], [0, 0, 2], [9, 0, 0], [2, 1.5, 0]]), ([1, 1, 1], [0, 0, 0, 3, 2, 4])
    for layout, cells in ("XYZ", [[2, 1, 0], [0, 0, 2]]), ("ZYX", [[0, 1, 2], [2, 0, 0]]):
        count, voxels, coors, counts = sdk.Voxelization(*grid, 2, layout=layout)(points)
        assert (count, coors.tolist(), counts.tolist()) == (2, cells, [2, 1]) and voxels[0].equal(points[::3])
        count, codes, _, _, firsts = sdk.unique_voxel(sdk._C.point_to_voxel(points, *grid, layout))
        assert sorted(zip(cells, [0, 1], strict=True)) == [
            *zip(sdk._C.voxel_to_point(codes, *grid, layout).tolist(), firsts.tolist(), strict=True)
        ]
    assert sdk.Voxelization(*grid, -1)(points).tolist() == [[0, 1, 2], [2, 0, 0], [-1, -1, -1], [0, 1, 2]]
    refused("layout is 'xyz'", sdk.Voxelization(*grid, 2, layout="xyz"), points)


def test_sparse_layers_are_dense_ones_read_at_their_sites():
    active = torch.rand(2, 5, 6, 7) < 0.2
    sites, window = active.nonzero().int(), {"stride": [2, 1, 2], "padding": [1, 0, 0]}
    layers = sdk.SparseSequential(
        sdk.SubMConv3d(2, 3, 3, bias=False, indice_key="same"),
        sdk.SubMConv3d(3, 3, 3, bias=False, indice_key="same"),
        sdk.SparseConv3d(3, 4, [3, 1, 2], **window, bias=False, indice_key="down"),
        sdk.SparseInverseConv3d(4, 2, [3, 1, 2], indice_key="down"),
    )

    def sparse(features, *values):
        parameters = dict(zip(dict(layers.named_parameters()), values, strict=True))
        return torch.func.functional_call(
            layers, parameters, sdk.SparseConvTensor(features, sites, [5, 6, 7], 2)
        ).features

    def dense(features, *values):
        x, weights = (
            sdk.SparseConvTensor(features, sites, [5, 6, 7], 2).dense(),
            [w.permute(4, 3, 0, 1, 2) for w in values[:4]],
        )
        for weight in weights[:2]:
            x = functional.conv3d(x, weight, padding=1) * active[:, None]
        x = functional.conv3d(x, weights[2], **window)
        x = functional.conv_transpose3d(x, weights[3].transpose(0, 1), values[4], **window, output_padding=[0, 0, 1])
        return x.movedim(1, 4)[active]

    features = torch.randn(len(sites), 2)
    assert_same_function(sparse, dense, features, *(each.detach() for each in layers.parameters()))
    x = sdk.SparseConvTensor(features, sites, [5, 6, 7], 2)
    refused("dilation is", sdk.SubMConv3d(2, 2, 3, dilation=2), x)
    refused("indice_key is not", sdk.SparseInverseConv3d(2, 2, 3, indice_key="none"), x)


def test_the_gradient_of_a_convolution_from_its_pairs():
    x, w, grad = (
        torch.randn(3, 2, requires_grad=True),
        torch.randn(1, 1, 2, 2, 4, requires_grad=True),
        torch.randn(2, 4),
    )
    out = torch.stack([x[2] @ w[0, 0, 0] + x[0] @ w[0, 0, 1], x[2] @ w[0, 0, 1]])
    ours = sdk._C.npu_sparse_conv3d_grad(ints([0, 4, 1, 5]), ints([1, 3, 4]), x, w, grad)
    assert_close(ours, torch.autograd.grad(out, (x, w), grad))


def test_overlaps():
    a, b = (torch.rand(count, 5) * 2 + 0.2 for count in (4, 3))
    mirror, degrees = torch.tensor([1, 1, 1, 1, -1]), torch.tensor([1, 1, 1, 1, 180 / math.pi])
    solid = [each[:, [0, 1, 0, 2, 3, 2, 4]] for each in (a, b)]
    corners = [
        torch.cat([each[:, :2] - each[:, 2:4] / 2, each[:, :2] + each[:, 2:4] / 2, each[:, 4:]], 1) for each in (a, b)
    ]
    for measure, result in (
        (plain.shared_area, sdk.boxes_overlap_bev(*solid)),
        (plain.shared_area, sdk.boxes_overlap_bev(*(each * mirror for each in corners))),
        (plain.shared_area, sdk.npu_rotated_overlaps(a[None] * degrees, b[None] * degrees, False)[0]),
        (plain.iou, sdk.boxes_iou_bev(*solid)),
        (plain.iou, sdk.box_iou_rotated(a * mirror, b * mirror, "iou", False, False)),
        (plain.iou, sdk.npu_rotated_iou(*(each[None] * degrees for each in corners), True, 0, True, 0, 0)[0]),
        (plain.share_of_first, sdk.box_iou_rotated(a, b, "iof")),
    ):
        assert_values(result, pairwise(measure, a, b), (4, 3))
    assert_values(sdk.box_iou_rotated(a, b, "iou", True), [*map(plain.iou, a.tolist(), b.tolist()), 0], (4,))
    refused("boxes_b has shape", sdk.boxes_iou_bev, solid[0], b)


def test_only_upright_suppression_drops_an_equal_iou():
    boxes, scores = (
        torch.tensor([[0.0, 0, 0, 3, 1, 1, 0], [1, 0, 0, 3, 1, 1, 0], [0, 0, 0, 3, 1, 1, 1.5]]),
        torch.tensor([2.0, 3, 1]),
    )
    assert sdk.nms3d(boxes, scores, 0.5).tolist() == [1, 0, 2]
    assert [sdk.nms3d_normal(boxes, scores, threshold).tolist() for threshold in (0.51, 0.5, 0)] == [[1, 0], [1], [1]]


def test_points_in_boxes_and_pooling():
    box = torch.tensor([[[0.0, 0, 0, 2, 2, 2, 0]]])
    points = torch.tensor([[[1, 0, 0], [0, 0, -1], [0.5, 0, 2], [-0.5, 0, 0], [1.001, 0, 0], [-0.5, 0, 0.5]]])
    assert sdk.points_in_box(box, points).tolist() == [[0, 0, -1, 0, -1, 0]]
    assert sdk.points_in_boxes_all(box, points).flatten().tolist() == [0, 0, 1, 1, 0, 1]
    features, tall = torch.arange(6.0).view(1, 6, 1), torch.tensor([[[0, 0, 0, 2, 2, 1e18, 0], [9, 0, 0, 1, 1, 1, 0]]])
    pooled, is_empty = sdk.RoIPointPool3d(4)(points, features, tall)
    assert (pooled[0, ..., 3].tolist(), is_empty.tolist()) == ([[2, 3, 5, 2], [0] * 4], [[0, 1]])
    for mode, merge in enumerate([torch.amax, torch.mean]):
        assert_same_function(
            lambda x: sdk.roiaware_pool3d(box[0], points[0], x, (2, 1, 1), 4, mode).view(2, 3),
            lambda x: torch.stack([merge(x[3::2], 0), x[2]]),
            torch.randn(6, 3),
        )
    refused("mode is 'max'", sdk.roiaware_pool3d, box[0], points[0], features[0], 2, 4, "max")
    refused("boxes has shape", sdk.points_in_box, box[..., :6], points)
    refused("point_features has shape", sdk.RoIPointPool3d(4), points, features[:, :5], box)


def test_searches():
    points, queries = lattice(2, 20), lattice(2, 5)
    distances = [plain.distance_matrix(cloud) for cloud in points.tolist()]
    farthest = [plain.farthest(each, 6) for each in distances]
    assert sdk.furthest_point_sampling(points, 6).tolist() == farthest
    assert sdk.furthest_point_sample_with_dist(torch.tensor(distances), 6).tolist() == farthest
    squares, rows = (queries[:, :, None] - points[:, None]).square().sum(3).sort(stable=True)
    assert_close(sdk.knn(4, points, queries, False), rows[..., :4].mT.int())
    assert_close(sdk.three_nn(queries, points), (squares[..., :3].sqrt(), rows[..., :3].int()))
    x, y = torch.tensor([[0, 1], [0, 0.5], [0, 0], [0, 0.1], [0, 0]]), torch.zeros(2, 2)
    assert sdk.radius(x, y, ints([0, 4, 5]), ints([0, 1, 2]), 1, 2).tolist() == [[0, 0, 1], [1, 2, 4]]
    refused("center_xyz has shape", sdk.knn, 4, points, queries[:1], False)
    refused("point_xyz has shape", sdk.furthest_point_sampling, points[..., :2], 6)


def test_gathers():
    def taken(features):
        return torch.stack([each[:, rows] for each, rows in zip(features, indices, strict=True)])

    features, indices, weight = torch.randn(2, 4, 6), rows_below(6, 2, 5, 3), torch.rand(2, 5, 3)
    assert_same_function(lambda x: sdk.group_points(x, indices), taken, features)
    assert_same_function(
        lambda x: sdk.three_interpolate(x, indices, weight), lambda x: (taken(x) * weight[:, None]).sum(3), features
    )
    refused(r"indices\[0, 0, 0\] is 6", sdk.group_points, features, indices * 0 + 6)
