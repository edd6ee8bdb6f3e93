"""int8 convolutions against int64 and plain float32, bit for bit, on each ISA."""

import numpy as np
import pytest
from numpy_cases import make

import lanewise as lw

ONE_SITE = lw.conv_map([[0, 0]], [1], 1, subm=True)


@pytest.fixture(autouse=True, params=lw.info()["available_isas"])
def isa(request):
    lw.set_isa(request.param)
    yield
    lw.set_isa(None)


def full(value, *shape):
    return np.full(shape, value, np.int8)


@pytest.mark.parametrize("out_dtype", [np.float32, np.int8])
@pytest.mark.parametrize("name", ["conv,kind=regular,step=fused", "palette,convolved=True"])
def test_every_step_is_rounded_by_itself(name, out_dtype):
    case, rng = make(name), np.random.default_rng(0)
    factors = {name: rng.integers(-128, 128, case.arguments[name].shape, np.int8) for name in ("features", "weight")}
    scale, bias, residual = case.arguments["scale"] / 400, case.arguments["bias"], case.arguments["residual"] * 40
    bare = {name: each.astype(np.int64) for name, each in factors.items()} | {"scale": 1, "bias": 0, "residual": 0}
    sums = case.given(**bare, relu=False).expected.astype(np.float32)
    expected = np.maximum(sums * scale + bias + residual.astype(out_dtype) * np.float32(0.3), 0)
    expected = expected if out_dtype is np.float32 else expected.round().clip(-128, 127)

    case = case.given(
        **factors, scale=scale, residual=residual.astype(out_dtype), residual_scale=0.3, out_dtype=out_dtype
    )
    for weight in factors["weight"], lw.pack_weight(factors["weight"]):
        (result,) = case.run(weight=weight)
        assert result.dtype == out_dtype
        np.testing.assert_array_equal(result, expected)


def test_the_ends_of_the_range():
    assert [lw.sparse_conv(full(x, 1, 2), full(x, 1, 1, 2), ONE_SITE).item() for x in (-128, 127)] == [32768, 32258]
    residual = np.float32([[5]])
    assert lw.sparse_conv(full(1, 1, 2), full(1, 1, 1, 2), ONE_SITE, residual=residual, residual_scale=0).item() == 2


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"scale": np.float32([np.nan])}, ValueError, r"scale\[0\] is nan"),
        ({"residual_scale": np.inf}, ValueError, "residual_scale is inf"),
        ({"out_dtype": np.float16}, TypeError, "must be float32 or int8"),
        ({"residual": full(1, 1, 1)}, TypeError, "residual is int8, but out_dtype is float32"),
        ({"features": np.ones((1, 2), np.float32)}, TypeError, "features is float32"),
        ({"features": full(1, 1, 2**17), "weight": full(1, 1, 1, 2**17)}, ValueError, "could overflow"),
    ],
)
def test_refusals(changes, error, message):
    with pytest.raises(error, match=message):
        lw.sparse_conv(**{"features": full(1, 1, 2), "weight": full(1, 1, 1, 2), "m": ONE_SITE} | changes)


def test_floats_take_neither_option():
    arguments = np.ones((1, 2), np.float32), np.ones((1, 1, 2), np.float32), ONE_SITE
    with pytest.raises(TypeError, match=r"must be float32$"):
        lw.sparse_conv(*arguments, out_dtype=np.int8)
    with pytest.raises(ValueError, match="only int8 layers"):
        lw.sparse_conv(*arguments, residual_scale=2)


def test_info_names_the_multiplier():
    facts = lw.info()
    assert facts["multipliers"]["int8"] in (facts["features"] + ["int16", "fp32"])
    assert facts["multipliers"]["float32"] == "fp32"
