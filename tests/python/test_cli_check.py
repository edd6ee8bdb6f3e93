"""`lanewise check`, on dumps that plain NumPy computed."""

import numpy as np
import pytest
from command import dumped, lanewise, refusal, report, saved
from numpy_cases import make

NPU_CASES = {
    "GerV2": "ger,with_a=True",
    "GraphSoftmax": "softmax,by=index,backward=False",
    "DynamicScatter": "scatter,step=reduce,reduce=mean",
    "DeformableAggregation": "aggregation,backward=False",
    "SubmSparseConv3dGrad": "im2col",
}


def copying(directory, values):
    """The words of a call whose result is `values`, as one column."""
    return ["check", "ger", *saved(directory, x=values, y=np.ones(1, values.dtype))]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("op", NPU_CASES)
def test_a_right_dump_passes_and_one_changed_value_is_found(tmp_path, op, dtype):
    case = make(NPU_CASES[op], dtype=dtype)
    dump = case.expected.astype(dtype)
    case.arguments.pop("kernel_size", None)  # The dump's size tells it.
    words = ["check", op, *saved(tmp_path, **case.arguments)]
    assert lanewise(*words, *dumped(tmp_path, out=dump)).stdout.endswith("PASS\n")

    position = [size // 2 for size in dump.shape]
    dump[tuple(position)] += 0.25
    words += dumped(tmp_path, out=dump)
    (result,) = report(*words, status=1)["results"]
    assert (result["mismatches"], result["worst"][0]["position"]) == (1, position)
    assert result["max_abs_error"] == pytest.approx(0.25, abs=0.01)
    text = lanewise(*words)
    assert text.exit_code == 1
    assert str(position) in text.stdout


def test_one_miss_among_many_fails_unless_a_share_is_allowed(tmp_path):
    values = np.full(600_000, 4, np.float32)
    words = copying(tmp_path, values)
    values[[7, 599_999]] = 4.0001, 5
    words += dumped(tmp_path, out=values)
    (result,) = report(*words, status=1)["results"]
    assert [element["position"] for element in result["worst"]] == [[599_999, 0], [7, 0]]
    assert (result["max_abs_error"], result["max_rel_error"], result["mismatch_share"]) == (1, 0.25, 1 / 600_000)
    for option, enough, too_little in (("--max-mismatch", 1e-4, 1e-6), ("--rtol", 0.25, 0.24), ("--atol", 1, 0.9)):
        assert report(*words, option, enough)["passed"]
        assert not report(*words, option, too_little, status=1)["passed"]


def test_a_run_of_wrong_rows_is_one_range(tmp_path):
    values = np.arange(100, dtype=np.float32) % 30  # Row 30 is zero, whether or not it was dropped.
    words = copying(tmp_path, values)
    values[20:40] = values[99] = 0
    words += dumped(tmp_path, out=values)
    (result,) = report(*words, status=1)["results"]
    assert result["wrong_rows"] == [{"first": [20], "last": [39]}, {"first": [99], "last": [99]}]
    assert "[20] to [39], [99]\n" in lanewise(*words).stdout


def test_nan_and_infinity_match_only_themselves(tmp_path):
    values = np.array([np.nan, np.inf, -np.inf, 1], np.float32)
    words = copying(tmp_path, values)
    assert report(*words, *dumped(tmp_path, out=values))["passed"]
    dump = np.array([0, 1e38, np.inf, np.nan], np.float32)
    (result,) = report(*words, *dumped(tmp_path, out=dump), status=1)["results"]
    assert (result["mismatches"], result["nan_mismatches"]) == (4, 2)


def test_integers_are_exact(tmp_path):
    values = np.array([10**9], np.int32)
    assert not report(*copying(tmp_path, values), *dumped(tmp_path, out=values + 1), status=1)["passed"]


def test_empty_results_pass(tmp_path):
    values = np.zeros(0, np.float16)
    assert report(*copying(tmp_path, values), *dumped(tmp_path, out=values))["passed"]


@pytest.mark.parametrize(("bits", "status"), [(0x4010, 0), (0x4011, 0), (0x4012, 1)])
def test_bfloat16_may_miss_by_one_unit(tmp_path, bits, status):
    np.uint16(0x3FC0).tofile(tmp_path / "x.bin")  # 1.5, whose square is 0x4010
    np.uint16(bits).tofile(tmp_path / "out.bin")
    x, out = (f"{tmp_path / name}.bin:bfloat16:1" for name in ("x", "out"))
    assert lanewise("check", "GerV2", f"x={x}", f"y={x}", "--expect", f"out={out}").exit_code == status


def test_an_int8_layer_with_a_scaled_residual(tmp_path):
    layer = {"features": np.int8([[3]]), "weight": np.int8([[[5]]]), "indices": np.int32([[0, 0]])}
    words = saved(tmp_path, **layer, spatial_shape="[1]", residual=np.float32([[-60]]), residual_scale=0.25)
    for dump, status in (0.002, 0), (0.003, 1):  # The terms are 15 and -15.
        report("check", "sparse_conv", *words, *dumped(tmp_path, out=np.float32([[dump]])), status=status)


def test_undefined_mask_bits_are_ignored(tmp_path):
    case = make("scatter,step=mask")
    feats, mask = case.expected
    del case.arguments["return_mask"]
    words = ["check", "DynamicScatter", *saved(tmp_path, **case.arguments)]
    dropped, kept = np.split(case.arguments["argsort"], case.arguments["prefix_sum"][:1])
    assert len(dropped)
    mask[dropped] = 0xFF
    mask[:, 1] |= 0b11111000  # There are 11 channels.
    assert report(*words, *dumped(tmp_path, voxel_feats=feats, compare_mask=mask))["passed"]

    mask[kept[0], 1] ^= 0b100
    first, second = report(*words, *dumped(tmp_path, voxel_feats=feats, compare_mask=mask), status=1)["results"]
    assert first["passed"]
    assert [element["position"] for element in second["worst"]] == [[kept[0], 10]]


def stepwise_ger(rng):
    x, y, a = (4 * rng.standard_normal(shape).astype(np.float16) for shape in (300, 200, (300, 200)))
    return "GerV2", {"x": x, "y": y, "A": a, "alpha": 0.3}, a + (np.float16(0.3) * y) * x[:, None]


def stepwise_aggregation(rng, low):
    """Each sample lies midway between the four pixels of a 2 x 2 map."""
    anchors, points, channels = 50, 300, 64
    features = rng.uniform(low, 4, (1, 4, channels)).astype(np.float16)
    weights = rng.uniform(low, 4, (1, anchors, points, 1, 1, 1)).astype(np.float16)
    out = np.zeros((1, anchors, channels), np.float16)
    for point, pixel in np.ndindex(points, 4):
        out += np.float16(0.25) * features[0, pixel] * weights[:, :, point, 0, 0]
    arguments = {
        "mc_ms_feat": features,
        "spatial_shape": np.array([[[2, 2]]]),
        "scale_start_index": np.array([[0]]),
        "sampling_location": np.full((1, anchors, points, 1, 2), 0.5, np.float16),
        "weights": weights,
    }
    return "DeformableAggregation", arguments, out


@pytest.mark.parametrize(
    ("maker", "options"), [(stepwise_ger, {}), (stepwise_aggregation, {"low": -4}), (stepwise_aggregation, {"low": 0})]
)
def test_fp16_that_is_rounded_at_every_step_passes_by_default(tmp_path, maker, options):
    op, arguments, dump = maker(np.random.default_rng(0), **options)
    words = ["check", op, *saved(tmp_path, **arguments), *dumped(tmp_path, out=dump)]
    assert report(*words)["results"][0]["scaled_by_terms"]
    assert report(*words, "--rtol", 1e-3, status=1)["results"][0]["mismatch_share"] > 0.01


@pytest.mark.parametrize(
    ("results", "options", "cause"),
    [
        ({"out": np.ones((3, 2))}, [], "has shape [3, 2], but the result has shape [2, 3]"),
        ({"out": np.ones(2)}, [], "has shape [2], but"),
        ({"z": np.ones((2, 3))}, [], "no result 'z'"),
        ({"out": np.ones((2, 3))}, ["--rtol", "nan"], "--rtol is nan"),
        ({"out": np.ones((2, 3))}, ["--atol", "-1"], "--atol is -1"),
        ({"out": np.ones((2, 3))}, ["--max-mismatch", "5"], "from 0 to 1"),
    ],
)
def test_bad_input(tmp_path, results, options, cause):
    words = saved(tmp_path, x=np.ones(2, np.float32), y=np.ones(3, np.float32))
    assert cause in refusal("check", "ger", *words, *dumped(tmp_path, **results), *options)
