"""The drop-in's parts that are plain PyTorch: float64, average and global pooling, tables and activations."""

import pytest
import torch
import torch.nn.functional as F
from spconv_cases import SHAPE, UNet, densified, norm, sparse, voxels
from torch import nn
from torch.testing import assert_close

from lanewise.torch import spconv
from lanewise.torch.spconv.core import Activation


@pytest.mark.parametrize("training", [False, True])
def test_float64(training):
    model, (features, indices) = UNet().train(training), voxels(20)
    expected, features = model(features, indices), features.double().requires_grad_()
    assert_close(model.double()(features, indices), expected.double(), rtol=1e-4, atol=1e-5)
    torch.autograd.gradcheck(lambda x: model(x, indices), features, fast_mode=True)


def test_average_pooling_counts_the_active_sites():
    x = sparse(200)
    sums, counts = (F.avg_pool3d(densified(each, x.indices, SHAPE), 3, 2, 1) for each in (x.features, x.features**0))
    assert_close(spconv.SparseAvgPool3d(3, 2, 1)(x).dense(), (sums / counts).nan_to_num())


def test_global_pooling():
    features = torch.tensor([[-1.0, 2], [5, 5], [-3, 2]], requires_grad=True)
    x = spconv.SparseConvTensor(features, torch.tensor([[0, 0], [2, 0], [0, 1]], dtype=torch.int32), [2], 3)
    assert spconv.SparseGlobalAvgPool()(x).tolist() == [[-2, 2], [0, 0], [5, 5]]
    maxima = spconv.SparseGlobalMaxPool()(x)
    assert maxima.tolist() == [[-1, 2], [0, 0], [5, 5]]
    assert torch.autograd.grad(maxima.sum(), features)[0].tolist() == [[1, 1], [1, 1], [0, 0]]


def test_the_mean_of_many_sites_does_not_drift():
    x = spconv.SparseConvTensor.from_dense(torch.full((1, 10**5, 1), 0.1))
    assert_close(spconv.SparseGlobalAvgPool()(x), torch.tensor([[0.1]]), rtol=1e-6, atol=0)


@pytest.mark.parametrize("layer", [spconv.SparseAvgPool3d(2), spconv.SparseGlobalAvgPool()], ids=["window", "global"])
def test_a_mean_of_integers_is_refused(layer):
    with pytest.raises(TypeError, match=r"features is torch\.int64"):
        layer(sparse().replace_feature(torch.ones(60, 4, dtype=torch.int64)))


def test_features_without_a_site_are_refused():
    x = spconv.SparseConv3d(4, 4, 3, 2, indice_key="a")(sparse())
    x.features = x.features.double().repeat(2, 1)
    pools = spconv.SparseAvgPool3d(2), spconv.SparseGlobalAvgPool(), spconv.SparseGlobalMaxPool()
    for layer in *pools, spconv.SubMConv3d(4, 4, 3), spconv.SparseInverseConv3d(4, 4, 3, "a"):
        with pytest.raises(ValueError, match=f"but indices has {len(x.indices)} rows"):
            layer.double()(x)


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool, torch.float64], ids=str)
def test_dense_of_any_type(dtype):
    x = sparse(70_000, 2, (40, 40, 40))
    x._features = features = (x.features * 2**40).long().to(dtype)
    expected = densified(features, x.indices, x.spatial_shape)
    assert_close((x.dense(), x.dense(False).movedim(-1, 1)), (expected, expected), rtol=0, atol=0)


def test_tables():
    x, layer = sparse(), spconv.SubMConv3d(4, 4, 3)
    branches, other = spconv.ConcatTable().add(spconv.Identity()).add(layer), layer(x).features
    assert_close(spconv.SparseSequential(branches, spconv.AddTable())(x).features, x.features + other)
    assert_close(spconv.JoinTable()(branches(x)).features, torch.cat([x.features, other], 1))
    for refused in spconv.AddTable(), spconv.JoinTable(), lambda terms: layer(*terms):
        with pytest.raises(ValueError, match="sites"):
            refused([x, sparse(seed=1)])


def test_sparse_add():
    terms = [sparse(rows, seed=rows) for rows in (300, 0, 400)]
    assert_close(spconv.tables.AddTableMisaligned()(terms).dense(), sum(each.dense() for each in terms))

    # A term that has every site keeps its key in use.
    x, inverse = spconv.SparseConv3d(4, 4, 3, 2, indice_key="a")(sparse()), spconv.SparseInverseConv3d(4, 4, 3, "a")
    total = spconv.functional.sparse_add(x.select_by_index(torch.tensor([3])), x)
    x.features = x.features.index_add(0, torch.tensor([3]), x.features[3:4])
    assert_close(inverse(total).features, inverse(x).features)


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize(
    ("name", "function"), [("ReLU", F.relu), ("Sigmoid", F.sigmoid), ("LeakyReLU", lambda x: F.leaky_relu(x, 0.25))]
)
def test_act_type(name, function, kernel):
    x, model = sparse(), spconv.SparseSequential(spconv.SubMConv3d(4, 4, kernel), norm(4)).eval()
    bare = model[0](x).features
    model[0].act_type, model[0].act_alpha = getattr(Activation, name), 0.25
    assert_close(model(x).features, model[1](function(bare)))
    assert_close(model[0](x, x).features, function(bare + x.features))


def test_a_subclass_of_a_sparse_norm_gets_the_sparse_tensor():
    class Counting(spconv.SparseBatchNorm):
        def forward(self, input):
            self.sites = len(input.indices)
            return super().forward(input)

    model = spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), Counting(4), nn.ReLU()).eval()
    model(sparse(60))
    assert model[1].sites == 60
    assert list(map(spconv.modules.is_spconv_module, model)) == [True, True, False]
