"""What the CUDA kernels of OpenPCDet, mmcv and Pointcept compute, slowly, on lists and for one cloud.

Where a GPU's threads or a heap decide between equals, the lower row wins here. A box is empty if docs/operators.md says
so, and an overlap is exact.
"""

import itertools
import math
from collections import defaultdict


def squared(p, q):
    return sum((a - b) ** 2 for a, b in zip(p, q, strict=True))


def padded(hits, k, if_empty):
    """The first k hits, then the first again. With none, `if_empty` and the caller's zeros."""
    return (hits + hits[:1] * k)[:k] if hits else [if_empty] + [0] * (k - 1)


def ball(points, query, radius, inner=0):
    distances = (squared(point, query) for point in points)
    return [row for row, d in enumerate(distances) if d == 0 or inner**2 <= d < radius**2]


def voxel_ball(points, query, radius, grid, site, reach):
    """`grid` maps (cloud, z, y, x) to a row."""
    window = itertools.product(site[:1], *(range(at - r, at + r + 1) for at, r in zip(site[1:], reach, strict=True)))
    return [grid[cell] for cell in window if cell in grid and not squared(points[grid[cell]], query) > radius**2]


def nearest(points, query, k, missing, first_row=0):
    """Pairs of a squared distance and a row. `missing` fills up."""
    found = ((squared(point, query), row) for row, point in enumerate(points, first_row))
    return (sorted(pair for pair in found if pair[0] < missing[0]) + [missing] * k)[:k]


def clusters(labels, balls, least):
    """Breadth first from each row that is still free, through the balls, among rows of one label."""
    found, seen = [], set()
    for seed in (row for row in range(len(labels)) if row not in seen):
        found.append(queue := [seed])
        for row in queue:
            seen.update(queue)
            queue.extend(near for near in balls[row] if near not in seen and labels[near] == labels[row])
    return [each for each in found if len(each) >= least]


def distance_matrix(points):
    return [[squared(p, q) for q in points] for p in points]


def farthest(distances, count):
    taken = [0]
    while len(taken) < count:
        taken.append(max(range(len(distances)), key=lambda row: min(distances[each][row] for each in taken), default=0))
    return taken[:count]


def is_empty(box, sizes):
    return not all(map(math.isfinite, box)) or min(sizes) <= 0


def corners(box):
    """Of (x, y, dx, dy, heading), counter-clockwise, as complex numbers."""
    x, y, dx, dy, heading = box
    turn = complex(math.cos(heading), math.sin(heading))
    return [complex(x, y) + turn * complex(u * dx, v * dy) / 2 for u, v in [(1, 1), (-1, 1), (-1, -1), (1, -1)]]


def _sides(outline):
    return zip(outline, outline[1:] + outline[:1], strict=True)


def shared_area(a, b):
    """Cuts one outline by each side of the other."""
    if is_empty(a, a[2:4]) or is_empty(b, b[2:4]):
        return 0
    outline = corners(a)
    for start, end in _sides(corners(b)):
        sides, outline = _sides(outline), []
        for p, q in sides:
            p_left, q_left = (((each - start) / (end - start)).imag for each in (p, q))
            if p_left >= 0:
                outline.append(p)
            if (p_left >= 0) != (q_left >= 0):
                outline.append(p + (q - p) * p_left / (p_left - q_left))
    return sum((p.conjugate() * q).imag for p, q in _sides(outline)) / 2


def iou(a, b):
    area = shared_area(a, b)
    return area and area / (a[2] * a[3] + b[2] * b[3] - area)


def share_of_first(a, b):
    area = shared_area(a, b)
    return area and area / (a[2] * a[3])


def suppress(boxes, scores, threshold, overlap=iou):
    kept = []
    for row in sorted(range(len(boxes)), key=lambda row: -scores[row]):
        if not any(overlap(boxes[each], boxes[row]) > threshold for each in kept):
            kept.append(row)
    return kept


def place_in_box(point, box, margin, z_at_bottom):
    """From 0 to 1 along each of the box's axes, or None for a point outside. Top and bottom are closed, sides open."""
    x, y, z, dx, dy, dz, heading = box
    if is_empty(box, box[3:6]):
        return None
    local = complex(point[0] - x, point[1] - y) * complex(math.cos(heading), -math.sin(heading))
    height = point[2] - z + (0 if z_at_bottom else dz / 2)
    if abs(local.real) < dx / 2 + margin and abs(local.imag) < dy / 2 + margin and 0 <= height <= dz:
        return local.real / dx + 0.5, local.imag / dy + 0.5, height / dz
    return None


def cells_of_box(places, shape, slots):
    """Each used cell's rows. One of its slots holds their count."""
    cells = defaultdict(list)
    for row, place in enumerate(places):
        if place:
            cells[tuple(min(int(at * size), size - 1) for at, size in zip(place, shape, strict=True))].append(row)
    return {cell: rows[: slots - 1] for cell, rows in cells.items()}


def sparse_pairs(sites, shape, kernel, stride, padding, dilation, kind):
    """The output sites, and each (tap, input row, output row). `shape` is the output's.

    A submanifold layer has its own stride and padding, and keeps the sites' order. The others sort theirs.
    """
    if kind == "subm":
        stride, padding = [1] * len(kernel), [size // 2 for size in kernel]
    reached = []
    for tap, offsets in enumerate(itertools.product(*map(range, kernel))):
        for row, (cloud, *site) in enumerate(sites):
            axes = zip(site, offsets, stride, padding, dilation, strict=True)
            out = [at * s - p + k * d if kind == "transposed" else (at + p - k * d) / s for at, k, s, p, d in axes]
            if all(at in range(size) for at, size in zip(out, shape, strict=True)):
                reached.append((tap, row, (cloud, *map(int, out))))
    outputs = list(map(tuple, sites)) if kind == "subm" else sorted({site for *_, site in reached})
    rows = {site: row for row, site in enumerate(outputs)}
    return outputs, [(tap, row, rows[site]) for tap, row, site in reached if site in rows]
