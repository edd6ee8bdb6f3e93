"""The tensor that stands for a kernel map may be edited, copied and saved, and the map never leaves the process."""

import cProfile
import gc
import io
import pickle
import pickletools
from contextlib import suppress

import pytest
import torch
from spconv_cases import SHAPE, sparse, voxels
from torch import nn
from torch.testing import assert_close

import lanewise as lw
from lanewise.torch import spconv

OPS = torch.ops.lanewise


def conv_map(indices, kernel=3, subm=False, previous=None):
    return OPS.conv_map(indices, SHAPE, [kernel] * 3, [2] * 3, [1] * 3, [1] * 3, [0] * 3, 2, subm, False, previous)


def test_an_edited_map_is_followed_or_refused():
    features, indices = voxels(5)
    kernel_map, sites = conv_map(indices)
    expected = OPS.sparse_max_pool(features, kernel_map, sites)
    orphan, refused = conv_map(indices)[0].clone(), 0
    assert torch.equal(OPS.sparse_max_pool(features, orphan, sites), expected)
    for place in range(len(orphan)):
        for value in -1, 0, 2**31 - 1:
            edited = orphan.clone()
            edited[place] = value
            refused += 1
            with suppress(ValueError):
                # Some edits describe another valid layer.
                assert torch.isin(OPS.sparse_max_pool(features, edited, sites), features).all()
                refused -= 1
    assert refused > len(orphan)
    for wrong in orphan[:0], orphan[:-1], orphan.float(), orphan[None], orphan[0], torch.zeros_like(orphan):
        with pytest.raises(ValueError, match="sparse_max_pool: kernel_map is not a result of conv_map"):
            OPS.sparse_max_pool(features, wrong, sites)


@pytest.mark.parametrize("rows", [0, 60])
@pytest.mark.parametrize("subm", [False, True])
def test_opcheck(rows, subm):
    indices = voxels(rows)[1]
    arguments = (indices, SHAPE, [3] * 3, [2] * 3, [1] * 3, [1] * 3, [0] * 3, 2, subm, False)
    arguments += (OPS.conv_map(*arguments, None)[0] if subm else None,)
    kernel_map, features = OPS.conv_map(*arguments)[0], voxels(rows)[0].requires_grad_()
    torch.library.opcheck(OPS.conv_map, arguments)
    torch.library.opcheck(OPS.conv_pairs, (kernel_map,))
    torch.library.opcheck(OPS.on_sites, (features, indices, indices.long(), ""))


def builds(profile):
    return sum(entry.callcount for entry in profile.getstats() if entry.code is lw.conv_map.__code__)


def test_a_map_is_built_once_and_lives_as_long_as_its_tensor():
    def alive():
        return sum(type(each) is lw.ConvMap for each in gc.get_objects())

    gc.collect()
    (features, indices), before = voxels(), alive()
    with cProfile.Profile() as profile:
        first, sites = conv_map(indices, subm=True)
        other_kernel = conv_map(indices, 1, True, first)[0]
        assert torch.equal(OPS.sparse_max_pool(features, other_kernel, sites), features)
        second = conv_map(indices.long(), 3, True, first)[0]
        del first
        assert not torch.equal(OPS.sparse_max_pool(features, second.clone(), sites), features)
    assert builds(profile) == 2
    assert alive() == before + 2
    del second, other_kernel
    assert alive() == before


class Residual(nn.Module):
    """Each block keeps only the features of its result."""

    def __init__(self):
        super().__init__()
        self.down, self.conv = spconv.SparseConv3d(4, 4, 3, 2), spconv.SubMConv3d(4, 4, 3)

    def forward(self, features, indices):
        x = self.down(self.conv(self.conv(spconv.SparseConvTensor(features, indices, SHAPE, 2))))
        for _ in range(3):
            x = x.replace_feature(x.features + self.conv(x).features)
        return x.features


@pytest.mark.parametrize("exported", [False, True])
def test_layers_share_a_map(exported):
    model = torch.export.export(Residual(), voxels(), strict=False).module() if exported else Residual()
    with torch.no_grad(), cProfile.Profile() as profile:
        model(*voxels(seed=1))
    assert builds(profile) == 3


def test_a_hook_may_replace_saved_tensors_with_copies():
    layer = spconv.SparseConv3d(4, 4, 3, 2)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        copied = layer(sparse()).features.sum()
    assert_close(*(torch.autograd.grad(loss, layer.weight) for loss in (copied, layer(sparse()).features.sum())))


class FixedSites(nn.Module):
    """Holds a tensor that has been through layers, and so their maps."""

    def __init__(self):
        super().__init__()
        self.conv, self.up = spconv.SubMConv3d(4, 4, 3), spconv.SparseInverseConv3d(4, 4, 3, "down")
        with torch.no_grad():
            self.x = self.conv(spconv.SparseConv3d(4, 4, 3, 2, indice_key="down")(sparse()))

    def forward(self, gain):
        return self.conv(self.up(self.conv(self.x.replace_feature(self.x.features * gain)))).features


def test_saved_maps_are_built_again():
    model, gain, files = FixedSites(), torch.tensor([2.0]), (io.BytesIO(), io.BytesIO())
    torch.export.save(torch.export.export(model, (gain,), strict=False), files[0])
    torch.save(model, files[1])
    expected = model(gain).detach()
    # A map, which is the longest string in its pickle, begins with a number that names its layout.
    parts = pickletools.genops(pickle.dumps(lw.conv_map([[0, 0]], [1], 1)))
    magic = max((value for _, value, _ in parts if isinstance(value, bytes)), key=len)[:8]
    del model
    gc.collect()
    for file in files:
        assert magic not in file.getvalue()
        file.seek(0)
    assert_close(torch.export.load(files[0]).module()(gain), expected)
    assert_close(torch.load(files[1], weights_only=False)(gain), expected)
