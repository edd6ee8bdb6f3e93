"""A quantized model is close to the model, keeps its features in int8, and can be stored."""

import io

import pytest
import torch
from bev_models import Network, Pillars, Voxels, scene, seeded
from spconv_cases import SHAPE, Calls, voxels
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import lanewise as lw
from lanewise.torch import quantize, sparsify, spconv


def layer(kind, *sizes, **options):
    return spconv.SparseSequential(kind(*sizes, **options), nn.BatchNorm1d(sizes[1]), nn.ReLU())


class Block(spconv.SparseModule):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = (
            layer(spconv.SubMConv3d, 9, 9, 3),
            spconv.SubMConv3d(9, 9, 3),
            nn.BatchNorm1d(9),
        )

    def forward(self, x):
        out = self.second(self.first(x))
        return out.replace_feature((self.norm(out.features) + x.features).relu())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = layer(spconv.SubMConv3d, 4, 9, 3)
        self.fine = spconv.SparseSequential(Block(), Block())
        self.coarse = spconv.SparseSequential(
            layer(spconv.SparseConv3d, 9, 16, 2, 2, indice_key="down"),
            layer(spconv.SparseInverseConv3d, 16, 8, 2, "down"),
        )
        self.head = spconv.SubMConv3d(17, 5, 1)

    @staticmethod
    def scan(rows):
        return voxels(rows, seed=rows)

    def forward(self, features, indices):
        x = self.fine(self.stem(spconv.SparseConvTensor(features, indices, SHAPE, 2)))
        return self.head(x.replace_feature(torch.cat([x.features, self.coarse(x).features], 1))).features


def quantized(kind, **options):
    model = seeded(kind())
    batches = [kind.scan(rows) for rows in (200, 0, 300)]
    return model, quantize(model if kind is UNet else sparsify(model), iter(batches), **options)


def error(results, expected):
    pairs = zip(tree_leaves(results), tree_leaves(expected), strict=True)
    return max(((result - wanted).norm() / wanted.norm()).item() for result, wanted in pairs)


def types(model, inputs):
    """Of each convolution: whether it reads int8, and whether it writes it."""
    with Calls() as calls:
        model(*inputs)
    return [(args[0].dtype == torch.int8, args[-1]) for name, args in calls.calls if name.endswith("_conv")]


@pytest.mark.parametrize("winograd", [False, True])
@pytest.mark.parametrize("kind", [UNet, Voxels, Pillars])
def test_it_is_close_on_another_scan(kind, winograd):
    model, narrow = quantized(kind, winograd=winograd)
    inputs = kind.scan(250)
    assert 1e-3 < error(narrow(*inputs), model(*inputs)) < 0.08
    assert "Quantized" not in str(model)
    empty = kind.scan(0)
    assert [each.shape for each in tree_leaves(narrow(*empty))] == [each.shape for each in tree_leaves(model(*empty))]


def test_features_stay_int8_through_residual_blocks_and_skips():
    _, narrow = quantized(UNet)
    assert types(narrow, UNet.scan(50)) == [(False, False), *[(True, True)] * 6, (True, False)]
    assert str(narrow).count("Quantized") == 7


def test_only_what_was_sparsified_and_gains_is_converted():
    inputs = Voxels.scan(50)
    assert [reads for reads, _ in types(quantized(Voxels, winograd=False)[1], inputs)].count(False) == 1
    assert str(quantized(Voxels, winograd=True)[1]).count("SparsifiedConv2d") == 5
    assert "QuantizedConv2d" not in str(quantize(seeded(Voxels()), [inputs]))
    is_widened = lw.info()["multipliers"]["int8"] in ("int16", "fp32")
    assert ("SparsifiedConv2d" in str(quantized(Voxels)[1])) == is_widened


def test_each_output_has_a_scale_of_its_own():
    conv, x = nn.Conv2d(16, 2, 1, bias=False), scene()
    conv.weight.data[0] *= 1e6
    assert error(quantize(sparsify(conv), [(x,)])(x)[:, 1], conv(x)[:, 1]) < 0.03


def test_a_weight_that_the_layer_computes_stays_in_float32():
    class Doubled(nn.Conv2d):
        def forward(self, x):
            return self._conv_forward(x, self.weight * x.shape[0], None)

    conv = Doubled(16, 4, 1)
    assert_close(quantize(sparsify(conv), [(scene(),)])(x := scene(3)), conv(x))


def test_a_layer_that_uses_two_views_of_its_weight_stays_in_float32():
    class Symmetric(spconv.SubMConv3d):
        def forward(self, x):
            sides = [self._conv_forward(False, x, each, None) for each in (self.weight, self.weight.transpose(1, 3))]
            return sides[0].features + sides[1].features

    features, indices = voxels()
    conv, x = Symmetric(8, 4, 3), spconv.SparseConvTensor(features.repeat(1, 2), indices, SHAPE, 2)
    assert_close(quantize(conv, [(x,)])(x), conv(x))


@pytest.mark.parametrize(
    "use",
    [
        pytest.param(lambda model, x: model.coarse(x).features, id="layer"),
        pytest.param(lambda _, x: x.features, id="result"),
        pytest.param(lambda model, x: model.stem(model.given).features + x.features, id="sum"),
    ],
)
def test_a_reader_with_coarse_steps_spoils_no_other(use):
    class Joined(UNet):
        def forward(self, features, indices):
            self.given = spconv.SparseConvTensor(features, indices, SHAPE, 2)
            x = self.fine(self.stem(self.given))
            self.head(x.replace_feature(torch.cat([x.features, self.loud(self.given).features], 1)))
            return use(self, x)

    model = Joined()
    model.loud = spconv.SubMConv3d(4, 8, 1)
    seeded(model).loud.weight.data *= 1e4
    assert error(quantize(model, [voxels()])(*voxels()), model(*voxels())) < 0.08


def test_a_sum_of_maps_is_not_in_the_steps_of_their_concatenation():
    class Branches(nn.ModuleList):
        def forward(self, x):
            first, second, loud = (self[i](x) for i in range(3))
            return self[3](torch.cat([second, loud], 1)), first + second

    model, x = seeded(Branches(nn.Conv2d(16, 8, 1) for _ in range(4))), scene()
    model[2].weight.data *= 1e4
    assert error(quantize(sparsify(model), [(x,)])(x), model(x)) < 0.03


def test_a_result_does_not_saturate_where_its_reader_does():
    class Both(nn.Sequential):
        def forward(self, x):
            return (y := self[0](x)), self[1](y)

    model, x = Both(nn.Conv2d(16, 8, 1), nn.Conv2d(8, 8, 1)), scene().abs()
    model[0].weight.data[:] = 1
    narrow, x = quantize(sparsify(model), [(x,)]), (x > 0) * x.max()
    assert error(narrow(x)[0], model(x)[0]) < 0.01


def test_the_model_keeps_its_own_names():
    class Named(nn.Conv2d):
        def __init__(self):
            super().__init__(16, 4, 1)
            self.kernel, self.observe = 1, nn.ReLU()

        def forward(self, x):
            return self.observe(super().forward(x))

    model, x = nn.Sequential(Named()), scene()
    model._step = 7
    for frozen in sparsify(model), quantize(sparsify(model), [(x,)]):
        frozen.load_state_dict(frozen.state_dict())
        assert error(frozen(x), model(x)) < 0.03
        assert frozen._step == 7


def test_a_checkpoint_in_float32_is_refused():
    model, narrow = quantized(UNet)
    with pytest.raises(RuntimeError, match=r"comes without fine\.0\.first\.0\.int8_weight"):
        narrow.load_state_dict(model.state_dict(), strict=False)


def test_an_upsampling_layer_sums_only_its_channels():
    conv, x = nn.ConvTranspose2d(512, 1, 16, 16), torch.rand(1, 512, 2, 2)
    assert 1e-3 < error(quantize(sparsify(conv), [(x,)])(x), conv(x)) < 0.03


@pytest.mark.parametrize("kind", [UNet, Voxels])
def test_saving_and_loading(kind):
    (model, narrow), inputs, file = quantized(kind), kind.scan(40), io.BytesIO()
    torch.save(narrow, file)
    file.seek(0)
    assert_close(torch.load(file, weights_only=False)(*inputs), narrow(*inputs), rtol=0, atol=0)

    other = quantize(kind() if kind is UNet else sparsify(kind()), [kind.scan(9)])
    other(*inputs)
    other.load_state_dict(narrow.state_dict())
    assert_close(other(*inputs), narrow(*inputs), rtol=0, atol=0)
    assert error(quantize(narrow, [inputs])(*inputs), model(*inputs)) < 0.08


@pytest.mark.skipif(torch.__version__ < "2.8", reason="older exporters need guards on the number of rows")
@pytest.mark.parametrize("kind", [UNet, Voxels])
def test_an_exported_program_gives_the_same_bits(kind):
    narrow, rows = quantized(kind, winograd=False)[1], {0: torch.export.Dim.AUTO}
    program = torch.export.export(narrow, kind.scan(30), dynamic_shapes=(rows, rows), strict=False)
    assert_close(program.module()(*kind.scan(70)), narrow(*kind.scan(70)), rtol=0, atol=0)


def test_what_has_no_scale_is_refused():
    model, (features, indices) = seeded(UNet()), voxels()
    for batches, message in (
        ([], "batches is empty"),
        ([(features * 0, indices)], "the layer 'stem.0' got only zeros"),
        ([voxels(0)], "or no rows"),
        ([(features, indices), (features * torch.nan, indices), (features, indices)], "values that are not finite"),
    ):
        with pytest.raises(ValueError, match=message):
            quantize(model, batches)
    with pytest.raises(TypeError, match="batch 1 is a Tensor"):
        quantize(model, (features, indices))
    with pytest.raises(ValueError, match="reached no float32 convolution"):
        quantize(Network(), [(scene(width=26),)])
    model.head.weight.data[0, 0, 0, 0, 0] = torch.inf
    with pytest.raises(ValueError, match="'head' has a weight that is not finite"):
        quantize(model, [(features, indices)])
    with pytest.raises(ValueError, match="the model sums 131072 products"):
        quantize(sparsify(nn.Conv2d(8192, 1, 4)), [(torch.ones(1, 8192, 4, 4),)])
