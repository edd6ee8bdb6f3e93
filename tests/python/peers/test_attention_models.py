"""Layers and models of PyTorch Geometric, mmcv and transformers give the same patched as unpatched."""

import copy
import inspect
import os
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from mmcv.ops import multi_scale_deform_attn
from profiled import operators_run
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.nn.conv import GATConv, gat_conv
from transformers.models.deformable_detr import modeling_deformable_detr

import lanewise.torch as lt


@pytest.fixture(autouse=True)
def patch():
    lt.patch("mmcv", "torch_geometric", "transformers")
    torch.manual_seed(0)


def compare(run, model, operator, tolerance=1e-4):
    """`run(model)` gives results, of which the first has gradients. Returns how often the operator ran."""

    def results(own):
        torch.manual_seed(1)
        out, *rest = run(own)
        leaves = {name: each for name, each in own.named_parameters() if each.requires_grad}
        gradients = torch.autograd.grad(out, list(leaves.values()), torch.randn_like(out), allow_unused=True)
        return {"out": out, **dict(enumerate(rest)), **dict(zip(leaves, gradients, strict=True))}

    with operators_run() as calls:
        patched = results(copy.deepcopy(model))
    with ExitStack() as stack:
        for owner, name in (
            (gat_conv, "softmax"),
            (GATConv, "propagate"),
            (GATConv, "_index_select"),
            (multi_scale_deform_attn, "multi_scale_deformable_attn_pytorch"),
            (modeling_deformable_detr.MultiScaleDeformableAttention, "forward"),
        ):
            stack.enter_context(mock.patch.object(owner, name, inspect.unwrap(getattr(owner, name))))
        unpatched_calls = stack.enter_context(operators_run())
        expected = results(model)
    assert operator not in unpatched_calls
    for name, want in expected.items():
        scale = 1 if want is None else max(want.abs().max().item(), 1e-2)
        assert_close({name: patched[name]}, {name: want}, rtol=0, atol=tolerance * scale)
    return calls[operator]


def graph(sources=40, targets=40):
    return torch.randn(sources, 6), torch.stack([torch.randint(sources, (300,)), torch.randint(targets - 2, (300,))])


@pytest.mark.parametrize(
    "options",
    [{}, {"concat": False}, {"dropout": 0.5}, {"add_self_loops": False}, {"residual": True}, {"heads": 1}],
    ids=str,
)
def test_gat(options):
    x, edges = graph()
    assert compare(lambda layer: [layer(x, edges)], GATConv(6, 5, **{"heads": 3, **options}), "gather_sum") == 3


def test_gat_with_edge_features_returns_its_weights():
    (x, edges), features = graph(), torch.randn(300, 2)

    def run(layer):
        out, rest = layer(x, edges, features, return_attention_weights=True)
        return out, *rest

    assert compare(run, GATConv(6, 4, heads=2, edge_dim=2, dropout=0.3), "gather_sum") == 3


@pytest.mark.parametrize("targets", [torch.ones(25, 3), None], ids=["features", "size"])
def test_bipartite_gat(targets):
    (x, edges), layer = graph(targets=25), GATConv((6, 3), 4, heads=2)
    assert compare(
        lambda layer: [layer((x, targets), edges, size=(40, 25) if targets is None else None)], layer, "gather_sum"
    ) == 2 + (targets is not None)


class GivenWeights(GATConv):
    def forward(self, x, edges, alpha):
        # propagate_type: (x: Tensor, alpha: Tensor)
        return self.propagate(edges, x=x, alpha=alpha)


def test_a_subclass_propagates_one_tensor_of_two_nodes():
    """It would unpack as a pair."""
    x, edges, alpha = torch.randn(2, 3, 4), torch.tensor([[0, 1], [1, 0]]), torch.rand(2, 1)
    for weights in alpha, alpha.expand(2, 3):
        assert_close(GivenWeights(4, 4, heads=3)(x, edges, weights), (x * weights[..., None]).flip(0))


class Doubled(GATConv):
    def message(self, x_j, alpha):
        return 2 * super().message(x_j, alpha)


def hooked():
    layer = GATConv(6, 4)
    layer.register_message_forward_hook(lambda _layer, _inputs, out: out.relu())
    return layer


@pytest.mark.parametrize(
    ("make", "wrap"),
    [
        (lambda: GATConv(6, 4, aggr="max"), torch.as_tensor),
        (lambda: GATConv(6, 4, flow="target_to_source"), torch.as_tensor),
        (lambda: Doubled(6, 4), torch.as_tensor),
        (hooked, torch.as_tensor),
        (lambda: GATConv(6, 4), EdgeIndex),
        (lambda: GATConv(6, 4), lambda edges: torch.sparse_coo_tensor(edges, torch.ones(300), (40, 40)).coalesce()),
    ],
)
def test_other_messages_stay_with_pyg(make, wrap):
    x, edges = graph()
    assert compare(lambda layer: [layer(x, wrap(edges))], make(), "gather_sum") <= 2  # for the scores


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = GATConv(6, 4, heads=2)

    def forward(self, x, edges):
        return self.layer(x, edges)


def test_a_patched_gat_scripts():
    layer, inputs = Network(), graph()
    assert_close(torch.jit.script(layer)(*inputs), layer(*inputs))


def test_a_gat_follows_the_same_losses():
    """On PubMed's edges, where LANEWISE_DATA has them."""
    data = os.environ.get("LANEWISE_DATA")
    edges = torch.from_numpy(np.load(Path(data, "pubmed-edges.npy"))).long() if data else graph()[1]
    x = torch.randn(int(edges.max()) + 1, 16)
    layers = torch.nn.ModuleList([GATConv(16, 8, heads=8, dropout=0.6), GATConv(64, 3, dropout=0.6)])

    def train(model):
        def loss():
            scores = model[1](torch.nn.functional.elu(model[0](x, edges)), edges)
            return torch.nn.functional.cross_entropy(scores, (x[:, 0] > -1).long())

        optimizer, losses = torch.optim.SGD(model.parameters(), 0.2, momentum=0.9), []
        for _ in range(20):
            optimizer.zero_grad()
            losses.append(loss())
            losses[-1].backward()
            optimizer.step()
        assert losses[-1] < losses[0]
        return loss(), torch.stack(losses).detach()

    assert compare(train, layers, "gather_sum")


def stirred(model):
    """Fresh offsets are whole pixels, where a location's gradient has no one value."""
    for name, parameter in model.named_parameters():
        if "sampling_offsets" in name or "attention_weights" in name:
            torch.nn.init.normal_(parameter, std=0.3)
    return model


def test_mmcvs_layer():
    layer = stirred(multi_scale_deform_attn.MultiScaleDeformableAttention(32, 4, 2, 3))
    query, value, points = torch.randn(7, 65, 32), torch.randn(26, 65, 32), torch.rand(65, 7, 2, 2)
    maps = {"spatial_shapes": torch.tensor([[4, 5], [2, 3]]), "level_start_index": torch.tensor([0, 20])}
    assert compare(
        lambda own: [own(query, value=value, reference_points=points, **maps)], layer, "deformable_attention"
    )


def test_deformable_detr():
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage2", "stage3", "stage4"]
    )
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 9}
    config = transformers.DeformableDetrConfig(backbone_config=backbone, d_model=64, **sizes)
    images = torch.randn(2, 3, 96, 128)

    def run(model):
        out = model(images)
        return [torch.cat([out.logits, out.pred_boxes], -1)]

    assert compare(run, stirred(transformers.DeformableDetrForObjectDetection(config)), "deformable_attention", 1e-3)


def test_maps_that_leave_pixels_over_are_still_refused():
    sides = torch.rand(1, 2, 1, 1, 3, 2), torch.rand(1, 2, 1, 1, 3)
    with pytest.raises(RuntimeError, match="split"):
        multi_scale_deform_attn.multi_scale_deformable_attn_pytorch(torch.ones(1, 9, 1, 4), [(2, 3)], *sides)
