"""The operators in plain PyTorch."""

import numpy as np
import torch
import torch.nn.functional as F

# Of the largest value.
TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def softmax(src, index):
    same = (index[:, None] == index).to(src.dtype)
    return src.exp() / torch.tensordot(same, src.exp(), 1)


def scatter(feats, coors, reduce):
    kept = (coors >= 0).all(1)
    voxels, inverse = coors[kept].unique(dim=0, return_inverse=True)
    combine = {"max": lambda rows: rows.max(0).values, "sum": lambda rows: rows.sum(0)}
    combine["mean"] = lambda rows: rows.mean(0)
    rows = [combine[reduce](feats[kept][inverse == voxel])[None] for voxel in range(len(voxels))]
    return torch.cat([feats[:0], *rows]), voxels


def aggregation(features, shapes, starts, location, weights):
    out = 0
    for camera, level in np.ndindex(*starts.shape):
        (height, width), start = shapes[camera, level].tolist(), int(starts[camera, level])
        image = features[:, start : start + height * width].unflatten(1, (height, width)).permute(0, 3, 1, 2)
        samples = F.grid_sample(image, location[:, :, :, camera] * 2 - 1, align_corners=False).permute(0, 2, 3, 1)
        weight = weights[:, :, :, camera, level]
        out = out + (samples * weight.repeat_interleave(features.shape[-1] // weight.shape[-1], -1)).sum(2)
    return out


def to_dense(features, indices, spatial_shape, batch_size):
    grid = features.new_zeros(batch_size, *spatial_shape, features.shape[1])
    return grid.index_put(tuple(indices.long().T), features).movedim(-1, 1)
