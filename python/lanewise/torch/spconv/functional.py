"""The sum of sparse tensors whose sites differ."""

import torch

from .core import SparseConvTensor

__all__ = ["sparse_add", "sparse_add_hash_based"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum by site. If the largest term has every site, the sum has its rows and its keys. Otherwise they ascend."""
    layouts = [(list(each.spatial_shape), each.batch_size, each.features.shape[1]) for each in tens]
    if not tens or any(layout != layouts[0] for layout in layouts):
        raise ValueError(f"sparse_add: the terms must agree in spatial_shape, batch_size and channels: {layouts}")
    largest, *others = sorted(tens, key=lambda each: -each.features.shape[0])
    terms = largest, *others
    sites, places = torch.cat([each.indices for each in terms]).unique(dim=0, return_inverse=True)
    features = torch.cat([each.features for each in terms])
    sums = features.new_zeros(sites.shape[0], features.shape[1]).index_add(0, places, features)
    own_places = places[: largest.indices.shape[0]]
    # Under `torch.jit.trace` this choice would be frozen.
    if not torch.jit.is_tracing() and own_places.unique().shape[0] == own_places.shape[0] == sites.shape[0]:
        return largest.replace_feature(sums[own_places])
    return SparseConvTensor(sums, sites, largest.spatial_shape, largest.batch_size)


sparse_add_hash_based = sparse_add
