"""The box operators against shapely's clipping."""

import numpy as np
import pytest
import shapely
from cuda_kernels import corners, suppress
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw

COUNT = 60


def scattered(rng):
    return rng.uniform([-4, -4, -1, 0.3, 0.3, 0.3, -7], [4, 4, 1, 6, 3, 3, 7], (COUNT, 7))


def collinear(rng):
    """Their long sides lie on a few lines, and some are turned round."""
    boxes, heading = scattered(rng), rng.uniform(-3, 3)
    centres = (rng.integers(-4, 4, COUNT) + 2j * rng.integers(2, size=COUNT)) * np.exp(1j * heading)
    boxes[:, 0], boxes[:, 1], boxes[:, 3], boxes[:, 4] = centres.real, centres.imag, rng.integers(1, 7, COUNT), 2
    boxes[:, 6] = heading + np.pi * rng.integers(-1, 2, COUNT)
    return boxes


def nested(rng):
    boxes = scattered(rng)
    boxes[:, :3], boxes[:, 3:6], boxes[::2, 6] = boxes[0, :3], boxes[0, 3:6] * rng.uniform(0.01, 2, (COUNT, 1)), 1
    return boxes


FAMILIES = {
    "random": scattered,
    "collinear": collinear,
    "nested": nested,
    "nearly equal": lambda rng: scattered(rng)[0] + rng.normal(size=(COUNT, 7)) * np.logspace(-7, -1, COUNT)[:, None],
    "thin": lambda rng: scattered(rng) * [1, 1, 1, 10, 1e-4, 1, 1],
    "tiny": lambda rng: scattered(rng) * ([1e-12] * 6 + [1]),
    "far away": lambda rng: np.add(scattered(rng), [5e5, -6e6, 1e3, 0, 0, 0, 0]),
}


@pytest.fixture(params=FAMILIES)
def boxes(request):
    return FAMILIES[request.param](np.random.default_rng(0)).astype(np.float32)


def outlines(boxes):
    """About the first one's centre, so that shapely loses no digits far from the origin."""
    flat = boxes[:, [0, 1, 3, 4, 6]].astype(float) - [*boxes[0, :2], 0, 0, 0]
    return shapely.polygons(np.array([corners(box) for box in flat])[..., None].view(float))


def overlaps(boxes):
    shapes, (z, dx, dy, dz) = outlines(boxes), boxes.T[2:6].astype(float)
    area = shapely.area(shapely.intersection(shapes[:, None], shapes))
    volume = area * (np.minimum.outer(z + dz / 2, z + dz / 2) - np.maximum.outer(z - dz / 2, z - dz / 2)).clip(0)
    return {
        "area": area,
        "iou_bev": area / (np.add.outer(dx * dy, dx * dy) - area),
        "iou_3d": volume / (np.add.outer(dx * dy * dz, dx * dy * dz) - volume),
    }


def test_overlap_and_nms(boxes):
    exact, rows, scores = overlaps(boxes), np.arange(COUNT), np.random.default_rng(1).random(COUNT, np.float32)
    for measure, want in exact.items():
        got = lw.box_overlap(boxes, boxes, measure=measure)
        assert_allclose(got, want, rtol=0, atol=1e-5 * want.max())
        assert got.min() >= 0 and (measure == "area" or got.max() <= 1)
        assert_allclose(lw.box_overlap(boxes, boxes[::-1], measure=measure, aligned=True), got[rows, rows[::-1]], 1e-6)
    for threshold in 1e-4, 0.13, 0.57, 0.999:
        for labels in rows * 0, rows % 3:
            ious = exact["iou_bev"] * (labels[:, None] == labels)
            kept = suppress(rows, scores, threshold, ious.item)
            assert lw.box_nms(boxes, scores, threshold, labels=labels).tolist() == kept


def test_points_in_boxes(boxes):
    """The points are in and around each box."""
    own = boxes.repeat(20, 0)
    along, across, up = (np.random.default_rng(1).uniform(-0.7, 0.7, (len(own), 3)) * own[:, 3:6]).T
    offsets = (along + 1j * across) * np.exp(1j * own[:, 6])
    points = (own[:, :3] + np.stack([offsets.real, offsets.imag, up], 1)).astype(np.float32)
    x, y, z = points.T[..., None].astype(float)
    want = shapely.contains_xy(outlines(boxes), x - boxes[0, 0], y - boxes[0, 1])
    want &= abs(z - boxes[:, 2]) <= boxes[:, 5] / 2
    assert want.any(0).sum() > COUNT / 2
    assert_array_equal(lw.points_in_boxes(points, boxes, mask=True), want)
    assert_array_equal(lw.points_in_boxes(points, boxes), np.where(want.any(1), want.argmax(1), -1))
