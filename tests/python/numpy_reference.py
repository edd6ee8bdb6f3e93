"""Each function in plain NumPy, under the same signature. Values that take the inputs' type come out as float64."""

from collections import defaultdict

import numpy as np


def wide(array):
    return np.asarray(array).astype(np.float64)


def whole(array):
    return np.asarray(array).astype(np.int64)


def ger(x, y, a=None, alpha=1.0):
    if x.dtype.kind == "i":
        return (np.outer(whole(x), whole(y)) * int(alpha) + (0 if a is None else a)).astype(x.dtype.name)
    return np.outer(wide(x), np.float32(float(alpha)) * wide(y)) + (0 if a is None else wide(a))


def _per_node(ufunc, start, values, index, ptr):
    """Each edge's view of its node's total."""
    ids = np.repeat(np.arange(len(ptr) - 1), np.diff(whole(ptr))) if index is None else whole(index)
    nodes = np.unique(ids, return_inverse=True)[1]
    totals = np.full(values.shape, start, np.float64)
    ufunc.at(totals, nodes, values)
    return totals[nodes]


def graph_softmax(src, index=None, ptr=None, num_nodes=None):
    exps = np.exp(wide(src) - _per_node(np.maximum, -np.inf, wide(src), index, ptr))
    return exps / _per_node(np.add, 0, exps, index, ptr)


def graph_softmax_backward(grad_out, output, index=None, ptr=None, num_nodes=None):
    return wide(output) * (grad_out - _per_node(np.add, 0, wide(output) * grad_out, index, ptr))


def group_points(coors):
    coors = whole(coors)
    kept = (coors >= 0).all(1)
    voxel_coors = np.array(sorted(set(map(tuple, coors[kept]))), np.int64).reshape(-1, coors.shape[1])
    groups = [np.flatnonzero(~kept), *(np.flatnonzero((coors == voxel).all(1)) for voxel in voxel_coors)]
    assert voxel_coors.max(initial=0) < 2**31
    return tuple(a.astype(np.int32) for a in (np.cumsum([*map(len, groups)])[:-1], np.concatenate(groups), voxel_coors))


def _groups(prefix_sum, argsort):
    """The voxels that are not empty, with their rows."""
    assert sorted(argsort) == list(range(len(argsort)))
    assert (np.diff([0, *whole(prefix_sum), len(argsort)]) >= 0).all()
    return [(voxel, rows) for voxel, rows in enumerate(np.split(whole(argsort), whole(prefix_sum))[1:]) if len(rows)]


def reduce_groups(feats, prefix_sum, argsort, reduce="max", return_mask=False):
    channels = feats.shape[1]
    out, winners = np.zeros((len(prefix_sum), channels)), np.zeros(feats.shape, bool)
    for voxel, rows in _groups(prefix_sum, argsort):
        out[voxel] = getattr(np, reduce)(wide(feats[rows]), 0)
        winners[rows[wide(feats[rows]).argmax(0)], np.arange(channels)] = True
    return (out, np.packbits(winners, axis=1, bitorder="little")) if return_mask else out


def reduce_groups_backward(grad_out, prefix_sum, argsort, reduce="max", compare_mask=None):
    channels = grad_out.shape[1]
    grad = np.zeros((len(argsort), channels))
    for voxel, rows in _groups(prefix_sum, argsort):
        grad[rows] = wide(grad_out[voxel]) / (len(rows) if reduce == "mean" else 1)
    if reduce == "max":
        grad[np.unpackbits(compare_mask, axis=1, bitorder="little")[:, :channels] == 0] = 0
    return grad


def dynamic_scatter(feats, coors, reduce="max"):
    prefix_sum, argsort, voxel_coors = group_points(coors)
    return reduce_groups(feats, prefix_sum, argsort, reduce), voxel_coors


def _corners(spatial_shape, scale_start_index, sampling_location):
    """For each corner inside a map: the place of its weights, its pixel, its share, and the share's slopes."""
    shapes, starts = whole(spatial_shape), whole(scale_start_index)
    for sample in map(tuple, np.argwhere(((sampling_location > 0) & (sampling_location < 1)).all(-1))):
        camera = sample[-1]
        for level, (height, width) in enumerate(shapes[camera]):
            u, v = wide(sampling_location[sample].astype(np.float32) * np.float32([width, height]) - np.float32(0.5))
            for down, right in np.ndindex(2, 2):
                row, col = int(np.floor(v)) + down, int(np.floor(u)) + right
                if 0 <= row < height and 0 <= col < width:
                    along_x, along_y = 1 - abs(u - col), 1 - abs(v - row)
                    slopes = np.array([(2 * right - 1) * width * along_y, (2 * down - 1) * height * along_x])
                    pixel = sample[0], starts[camera, level] + row * width + col
                    yield (*sample, level), pixel, along_x * along_y, slopes


def deformable_aggregation(features, spatial_shape, scale_start_index, sampling_location, weights):
    channels, groups = features.shape[-1], weights.shape[-1]
    out = np.zeros((*weights.shape[:2], channels))
    for place, pixel, share, _ in _corners(spatial_shape, scale_start_index, sampling_location):
        out[place[:2]] += share * np.repeat(wide(weights[place]), channels // max(groups, 1)) * features[pixel]
    return out


def deformable_aggregation_backward(grad_out, features, spatial_shape, scale_start_index, sampling_location, weights):
    groups = weights.shape[-1]
    width = features.shape[-1] // max(groups, 1)
    grad_features, grad_location, grad_weights = (np.zeros(a.shape) for a in (features, sampling_location, weights))
    for place, pixel, share, slopes in _corners(spatial_shape, scale_start_index, sampling_location):
        grad, weight = wide(grad_out[place[:2]]), np.repeat(wide(weights[place]), width)
        grad_features[pixel] += share * weight * grad
        grad_weights[place] += share * (grad * features[pixel]).reshape(groups, width).sum(1)
        grad_location[place[:-1]] += slopes * (grad * features[pixel] * weight).sum()
    # The last two may be float32 beside float16 features.
    sides = ((grad_location, sampling_location), (grad_weights, weights))
    return grad_features, *(g if a.itemsize == features.itemsize else g.astype(np.float32) for g, a in sides)


def subm_conv_grad_im2col(outidx_offset, valid_indices, grad_out, kernel_size):
    taps = int(np.prod(kernel_size) if np.ndim(kernel_size) else kernel_size**3)
    out = np.zeros((len(grad_out), taps, grad_out.shape[1]), np.float32)
    for row, place in zip(whole(outidx_offset), whole(valid_indices), strict=True):
        assert min(row, place) >= 0
        out[row, place % taps] = grad_out[place // taps]
    return wide(out)


def conv_map(
    indices,
    spatial_shape,
    kernel_size,
    stride=1,
    padding=0,
    dilation=1,
    subm=False,
    transposed=False,
    output_padding=0,
    batch_size=None,
):
    """A map's `out_shape` and `out_indices`, and both results of its `pairs()`."""
    indices, grid = whole(indices), whole(spatial_shape)
    assert (indices >= 0).all()
    assert (indices < [2**31 if batch_size is None else batch_size, *grid]).all()
    kernel = np.broadcast_to(whole(kernel_size), grid.shape)
    reach = (kernel - 1) * whole(dilation)
    stride, padding = (1, reach // 2) if subm else (whole(stride), whole(padding))
    shape = (grid + 2 * padding - reach - 1) // stride + 1
    if transposed:
        shape = (grid - 1) * stride - 2 * padding + reach + 1 + whole(output_padding)

    shifts = np.indices(kernel).reshape(len(grid), -1, 1).transpose(1, 2, 0) * whole(dilation) - padding
    places, rest = indices[:, 1:] * stride + shifts, 0
    if not transposed:
        places, rest = np.divmod(indices[:, 1:] - shifts, stride)
    found = defaultdict(list)
    for tap, row in np.argwhere(((rest == 0) & (places >= 0) & (places < shape)).all(-1)).tolist():
        found[(indices[row, 0], *places[tap, row])].append((tap, row))

    sites = list(map(tuple, indices)) if subm else sorted(found)
    pairs = []
    for out, site in enumerate(sites):
        inputs = found[site]
        if subm:  # The first row stands for a repeated site, but each row is its own centre.
            inputs = sorted({**dict(inputs[::-1]), len(shifts) // 2: out}.items())
        pairs += [(row, out * len(shifts) + tap) for tap, row in inputs]
    return shape, np.array(sites, np.int32).reshape(-1, 1 + len(grid)), *np.array(pairs, np.int32).reshape(-1, 2).T


def _pairs(m, inverse=False):
    """The number of outputs, and each (output row, tap, input row). The map itself is checked against conv_map."""
    inputs, places = m.pairs()
    outputs, taps = np.divmod(places, np.prod(m.kernel_size))
    if inverse:
        return m.num_inputs, zip(inputs, taps, outputs, strict=True)
    return m.num_outputs, zip(outputs, taps, inputs, strict=True)


def _taps(weight):
    return wide(weight).reshape(len(weight), np.prod(weight.shape[1:-1]), weight.shape[-1])


def sparse_conv(features, weight, m, bias=None, scale=None, residual=None, relu=False, inverse=False):
    (rows, pairs), taps = _pairs(m, inverse), _taps(weight)
    out = np.zeros((rows, len(weight)))
    for row, tap, source in pairs:
        out[row] += (taps[:, tap] * features[source]).sum(1)
    out = out * (1 if scale is None else scale) + sum(wide(term) for term in (bias, residual) if term is not None)
    return np.maximum(out, 0) if relu else out


def sparse_conv_backward(grad_out, features, weight, m, inverse=False):
    grad_out, taps = wide(grad_out), _taps(weight)
    grad_features, grad_taps = np.zeros(features.shape), np.zeros(taps.shape)
    for row, tap, source in _pairs(m, inverse)[1]:
        grad_features[source] += (grad_out[row, :, None] * taps[:, tap]).sum(0)
        grad_taps[:, tap] += np.outer(grad_out[row], features[source])
    return grad_features, grad_taps.reshape(weight.shape), grad_out.sum(0).astype(np.float32)


def _winners(features, m):
    """For each output and channel, the first input that holds the maximum."""
    sources = [[] for _ in range(m.num_outputs)]
    for row, _, source in _pairs(m)[1]:
        sources[row].append(source)
    rows = [np.take(rows, wide(features[rows]).argmax(0)) for rows in sources]
    return whole(rows).reshape(m.num_outputs, features.shape[1]), np.arange(features.shape[1])


def sparse_max_pool(features, m):
    return wide(features[_winners(features, m)])


def sparse_max_pool_backward(grad_out, features, m):
    grad = np.zeros(features.shape)
    np.add.at(grad, _winners(features, m), wide(grad_out))
    return grad


def _first_rows(indices):
    """The first row at each site, and those sites."""
    assert (whole(indices) >= 0).all()
    sites, rows = np.unique(whole(indices), axis=0, return_index=True)
    return rows, tuple(sites.T)


def to_dense(features, indices, spatial_shape, batch_size, channels_first=True):
    rows, sites = _first_rows(indices)
    out = np.zeros((int(batch_size), *whole(spatial_shape), features.shape[1]))
    out[sites] = features[rows]
    return np.moveaxis(out, -1, 1) if channels_first else out


def to_dense_backward(grad_out, indices, channels_first=True):
    rows, sites = _first_rows(indices)
    grad_out = np.moveaxis(grad_out, 1, -1) if channels_first else grad_out
    grad = np.zeros((len(indices), grad_out.shape[-1]))
    grad[rows] = grad_out[sites]
    return grad


def dynamic_voxelize(points, voxel_size, point_range):
    size, (low, high) = np.float32(voxel_size), np.float32(point_range).reshape(2, 3)
    cells = np.floor((points[:, :3].astype(np.float32) - low) / size)
    kept = ((cells >= 0) & (cells < np.floor(wide((high - low) / size) + 0.5))).all(1)
    return np.where(kept[:, None], cells[:, ::-1], -1).astype(np.int32)


def voxelize(points, voxel_size, point_range, max_points, max_voxels, mean=False):
    members = defaultdict(list)
    for cell, point in zip(dynamic_voxelize(points, voxel_size, point_range), wide(points), strict=True):
        if cell[0] >= 0:
            members[tuple(cell)].append(point)
    opened = list(members)[:max_voxels]
    room = min(max_points, len(points)) if mean else max_points
    voxels, counts = np.zeros((len(opened), int(room), points.shape[1])), np.zeros(len(opened), np.int32)
    for voxel, cell in enumerate(opened):
        counts[voxel] = count = min(len(members[cell]), max_points)
        voxels[voxel, :count] = np.array(members[cell])[:count]
    if mean:
        voxels = voxels.sum(1) / np.maximum(counts, 1)[:, None]
    return voxels, np.array(opened, np.int32).reshape(-1, 3), counts
