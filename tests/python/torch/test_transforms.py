"""Forward mode, `torch.func` and higher derivatives, for every operator that has a gradient."""

import numpy as np
import pytest
import torch
from numpy_cases import as_tuple, having, make
from spconv_cases import UNet, voxels
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch_cases import assert_near, call, tensors

import lanewise.torch as lt


@pytest.mark.parametrize("name", [name for name in having("torch") if make(name, 0).operator.derivative])
def test_tangents_and_transforms(name):
    """Each is held to the reference's gradient: a tangent is its transpose."""
    torch.manual_seed(0)
    case = make(name)
    inputs, shape = tensors(case), case.main(as_tuple(case.expected)).shape
    grad = np.random.default_rng(0).standard_normal(shape)
    slopes = case.gradients(grad)
    point = {name: inputs[name] for name in slopes}
    ways = {name: torch.randn((2, *x.shape)) for name, x in point.items()}

    def loss(moved):
        return (case.main(as_tuple(call(case, **inputs | moved))).double() * torch.tensor(grad)).sum()

    for name, gradient in func.grad(loss)(point).items():
        assert_near(gradient, slopes[name], "float32")
    terms = torch.cat([(ways[name] * torch.tensor(slopes[name])).flatten(1) for name in ways], 1)
    changes = torch.vmap(lambda way: func.jvp(loss, (point,), (way,))[1])(ways)
    assert_close(changes, terms.sum(1), rtol=0, atol=1e-5 * float(terms.abs().sum()))
    with forward_ad.dual_level():
        dual = loss({name: forward_ad.make_dual(x, ways[name][0]) for name, x in point.items()})
        assert_close(forward_ad.unpack_dual(dual).tangent, changes[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_hessians_of_a_model_equal_those_in_float64(outer, inner):
    (features, indices), results = voxels(30), []
    for dtype in torch.float32, torch.float64:
        model = UNet().eval().to(dtype)

        def loss(gains, model=model):
            weights = {
                "layers.0.weight": model.layers[0].weight * gains[0],
                "layers.5.weight": model.layers[5].weight * gains[1],
            }
            return func.functional_call(model, weights, (features.to(gains.dtype) * gains[2], indices)).square().sum()

        results.append(outer(inner(loss))(torch.ones(3, dtype=dtype)))
    assert results[1].abs().min() > 0
    assert_near(results[0], results[1].detach(), "float32")


def test_a_tensor_alpha_has_a_gradient():
    alpha = torch.tensor(2.0, requires_grad=True)
    out = lt.ger(torch.tensor([1.0, 2]), torch.tensor([3.0]), alpha=alpha)
    assert (out.tolist(), torch.autograd.grad(out.sum(), alpha)[0].item()) == ([[6], [12]], 9)


def test_a_gradient_in_fp16_is_finite_where_alpha_brings_it_back():
    x, y = (torch.full((512,), 256.0, dtype=torch.float16, requires_grad=True) for _ in range(2))
    gradients = torch.autograd.grad(lt.ger(x, y, alpha=2**-10).sum(), (x, y))
    assert torch.cat(gradients).unique().tolist() == [128]


def test_the_second_derivative_of_a_long_softmax_does_not_drift():
    edges, results = 10**5, []
    first, second = torch.full((edges,), 0.1), torch.full((edges,), 0.3)
    first[0], second[0] = 1, 2
    for softmax in lambda x: lt.softmax(x, ptr=torch.tensor([0, edges])), lambda x: x.double().softmax(0).float():
        scores = torch.zeros(edges, requires_grad=True)
        gradient = torch.autograd.grad(softmax(scores), scores, first, create_graph=True)
        results.append(torch.autograd.grad(gradient, scores, second)[0] * edges)
    assert_close(*results)
