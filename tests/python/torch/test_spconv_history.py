"""What a layer gives depends on its input's values alone: not on what ran before, nor on what a trace saw."""

import pickle
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from spconv_cases import SHAPE, Calls, UNet, densified, sparse, voxels
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils import checkpoint

from lanewise.torch import spconv

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


def test_a_layer_leaves_its_input_as_it_was():
    x, layers, calls = sparse(), UNet().layers, []
    before = pickle.dumps((x._maps, x.indice_dict))
    for _ in range(2):
        with Calls() as recorded:
            layers(x)
        calls.append([name for name, _ in recorded.calls])
    assert (pickle.dumps((x._maps, x.indice_dict)), calls[0]) == (before, calls[1])


@pytest.mark.skipif(torch.__version__ < "2.5", reason="PyTorch has it from 2.5")
def test_selective_checkpointing_that_saves_the_maps():
    x, layers = sparse(300), [spconv.SubMConv3d(4, 4, 3, dilation=dilation, bias=False) for dilation in (1, 2)]

    def run(x):
        return layers[1](spconv.SparseConvTensor(layers[0](x).features, x.indices, SHAPE, 2)).features

    def dense(features):
        for layer in layers:
            grid, weight = densified(features, x.indices, SHAPE), layer.weight.movedim(-1, 1)
            grid = F.conv3d(grid, weight, padding=layer.dilation, dilation=layer.dilation)
            features = grid.movedim(1, -1)[tuple(x.indices.long().T)]
        return features

    saving = partial(checkpoint.create_selective_checkpoint_contexts, [torch.ops.lanewise.conv_map.default])
    outs = checkpoint.checkpoint(run, x, use_reentrant=False, context_fn=saving), dense(x.features)
    weights = [layer.weight for layer in layers]
    assert_close(*(torch.autograd.grad(out.square().sum(), weights) for out in outs), rtol=1e-4, atol=1e-4)


def test_training_after_inference_mode():
    x, layer = sparse(), spconv.SubMConv3d(4, 4, 3)
    expected = torch.autograd.grad(layer(sparse()).features.sum(), layer.weight)
    with torch.inference_mode():
        out = layer(x)
    for tensor in x, out.replace_feature(x.features):
        assert_close(torch.autograd.grad(layer(tensor).features.sum(), layer.weight), expected)


def test_fake_tensors():
    with FakeTensorMode():
        x = spconv.SparseConvTensor(torch.empty(9, 4), torch.empty(9, 4, dtype=torch.int32), SHAPE, 2)
        assert spconv.SubMConv3d(5, 6, 3)(spconv.SubMConv3d(4, 5, 3)(x)).features.shape == (9, 6)


class Edited(nn.Module):
    """Changes its sites between two layers."""

    def __init__(self, edit):
        super().__init__()
        self.conv, self.edit = spconv.SubMConv1d(1, 1, 3, bias=False), edit
        nn.init.ones_(self.conv.weight)

    def forward(self, features, indices):
        return self.conv(self.edit(self.conv(spconv.SparseConvTensor(features, indices.clone(), [9], 1)))).features


def spread(x):
    x.indices[:, 1:] *= 2
    return x


def sort(x):
    order = x.indices[:, 1].argsort()
    x.features, x.indices = x.features[order], x.indices[order]
    return x


TRACES = {
    "eager": lambda model, _: model,
    "compile": lambda model, _: torch.compile(model, backend="aot_eager"),
    "export": lambda model, inputs: torch.export.export(model, inputs, strict=False).module(),
    "jit": torch.jit.trace,
}


def row(*sites):
    return torch.ones(len(sites), 1), torch.tensor([[0, site] for site in sites], dtype=torch.int32)


@pytest.mark.parametrize("trace", TRACES)
def test_a_trace_sees_the_sites_change(trace):
    torch.compiler.reset()
    assert TRACES[trace](Edited(spread), row(0, 1))(*row(0, 1)).flatten().tolist() == [2, 2]
    assert TRACES[trace](Edited(sort), row(0, 1, 5))(*row(5, 0, 1)).flatten().tolist() == [4, 4, 1]


class Sized(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = UNet().layers.eval()

    def forward(self, features, indices, sizes):
        return self.layers(spconv.SparseConvTensor(features, indices, sizes, indices[:, 0].max() + 1))


def test_jit_keeps_sizes_that_are_tensors():
    model, (features, indices) = Sized(), voxels(200, shape=(9, 12, 10))
    first = voxels()[0][:5], voxels()[1][:5] * torch.tensor([0, 1, 1, 1], dtype=torch.int32), torch.tensor(SHAPE)
    later = features, indices, torch.tensor([9, 12, 10])
    assert_close(torch.jit.trace(model, first)(*later), model(*later))


def test_jit_keeps_the_pairs_dynamic():
    def pairs(features, indices):
        out = spconv.SparseMaxPool3d(2, indice_key="a")(spconv.SparseConvTensor(features, indices, SHAPE, 2))
        return out.indice_dict["a"].indice_pairs

    assert_close(torch.jit.trace(pairs, voxels(5))(*voxels(200)), pairs(*voxels(200)))


class Added(nn.Module):
    def forward(self, features, indices, others):
        a, b = (spconv.SparseConvTensor(features, sites, [9], 1) for sites in (indices, others))
        return (a + b).features


@pytest.mark.parametrize("trace", TRACES)
def test_a_sum_on_other_sites_is_refused(trace):
    torch.compiler.reset()
    inputs = *row(0, 1), row(0, 1)[1]
    model = TRACES[trace](Added(), inputs)
    assert model(*inputs).flatten().tolist() == [2, 2]
    with pytest.raises((ValueError, RuntimeError), match="different sites"):
        model(*row(0, 1), row(1, 0)[1])


@pytest.mark.parametrize("change", ["prune", "reorder", "in place"])
def test_an_inverse_layer_on_other_sites_names_its_key(change):
    x = spconv.SparseConv3d(4, 4, 3, 2, indice_key="down")(sparse())
    if change == "in place":
        x.indices[:] = x.indices.flip(0)
    else:
        rows = torch.arange(1, len(x.indices)) if change == "prune" else torch.arange(len(x.indices)).flip(0)
        x.features, x.indices = x.features[rows], x.indices[rows]
    with pytest.raises(ValueError, match="indice_key 'down' names a layer whose output had other sites"):
        spconv.SparseInverseConv3d(4, 4, 3, "down")(x)
