"""`lanewise compare`, and the inputs that it generates."""

import csv
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from command import ONCE, lanewise, refusal, report

from lanewise.cli._generated import PLANNERS, Assumptions, plan
from lanewise.cli._profile import Signature, read_profile

SAMPLES = sorted((Path(__file__).parents[2] / "examples" / "profiles").glob("*.csv"))
GER = ("GerV2", 2, "4;8;4,8", "FLOAT;FLOAT;FLOAT")


@pytest.fixture
def profile(tmp_path):
    def write(*rows, name="op"):
        path = tmp_path / "profile.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["Name", "Type", "Duration(us)", "Input Shapes", "Input Data Types", "Output Shapes"])
            writer.writerows((name, *row) for row in rows)
        return path

    return write


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_both_kinds_of_profile_are_compared(sample):
    result = report("compare", sample, *ONCE)
    assert [(row["operator"], row["dtype"], row["calls"], row["npu_us"]) for row in result["rows"]] == [
        ("DeformableAggregation", "float32", 2, 1100),
        ("GraphSoftmax", "float32", 2, 305.25),
        ("SubmSparseConv3dGrad", "float16", 1, 400),
        ("DynamicScatter", "float32", 1, 200),
        ("GerV2", "bfloat16", 1, 12.5),
    ]
    ger, moved = result["rows"][-1], 2 * (512 + 256 + 2 * 512 * 256)
    assert ger["cpu_over_npu"] == pytest.approx(ger["cpu_us"] / 12.5)
    assert ger["npu_gb_per_s"] == pytest.approx(moved / 12.5e3)
    assert ger["cpu_gb_per_s"] == pytest.approx(moved / ger["cpu_us"] / 1e3)
    assert sum(result["skipped"].values()) == 2


def test_assumptions_are_stated_and_adjustable(profile):
    path = profile(
        ("GraphSoftmax", 1, "700,8;700", "FLOAT;INT32"),
        ("DynamicScatter", 1, "9,3;4;9", "FLOAT16;INT32;INT32"),
        ("DeformableAggregation", 1, "2,7,8;3,4,2;3,4;2,5,1,3,2;2,5,1,3,4,2", "DT_BF16;INT32;INT32;DT_BF16;FLOAT"),
    )
    usual = lanewise("compare", path, *ONCE).stdout
    assert all(words in usual for words in ("100 nodes", "max with its mask", "18.6% of samples", "2048 MiB"))
    given = lanewise("compare", path, *ONCE, "--nodes", 5, "--reduce", "mean", "--in-view", 0.5).stdout
    assert all(words in given for words in ("5 nodes", "mean, ", "50.0% of samples"))
    assert "--in-view is nan" in refusal("compare", path, "--in-view", "nan")


def test_generated_inputs_follow_the_shapes_and_the_assumptions():
    calls = {}
    for signature in read_profile(SAMPLES[0], PLANNERS).groups:
        work = plan(signature, Assumptions(in_view=0.25, nodes=50))
        tracemalloc.start()
        call = calls[signature.operator] = work.prepare()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= work.memory_bytes + 2**20  # The block of random values is not counted.
        assert tuple(array.shape for array in call.args[: len(signature.inputs)]) == signature.inputs
        assert call.keywords["out"].shape == signature.outputs[0]
    _, maps, starts, location, _ = calls["DeformableAggregation"].args
    assert maps[5].tolist() == [[64, 176], [32, 88], [16, 44], [8, 22]]
    assert starts[5, 3] == 89760 - 8 * 22
    assert ((location > 0) & (location < 1)).all(-1).mean() == 0.25
    assert len(np.unique(calls["GraphSoftmax"].args[1])) == 50


ATTENTION = "2,900,4,8;3,2;3;2,500,4,3,4,2;2,500,4,3,4"
LAYER = "3000,16;3,3,3,16,32"
# Each kernel's inputs, and the shape of its first result.
LAUNCHES = [
    ("GraphSoftmaxGrad", "7000;7000,8;7000,8;50,8", (7000, 8)),
    ("DynamicScatterGrad", "400,11;400;9000;9000,2", (9000, 11)),
    ("DeformableAggregationGrad", "2,700,64;3,4,2;3,4;2,50,13,3,2;2,50,13,3,4,8;2,50,64", (2, 700, 64)),
    ("MultiScaleDeformableAttn", ATTENTION, (2, 500, 32)),
    ("MultiScaleDeformableAttn", ATTENTION.replace("3,2;3", "1,2;1"), (2, 500, 32)),
    ("MultiScaleDeformableAttnGrad", f"{ATTENTION};2,500,32", (2, 900, 4, 8)),
    ("SubmSparseConv3dV3", f"{LAYER};3000,4;0;64000;0", (3000, 32)),
    ("SubmSparseConv3dGradV2", f"{LAYER};3000,32;81000", (3000, 16)),
    ("SparseMatmul", f"{LAYER};4001;81000;81000,4", pytest.approx((4000, 32), rel=0.1)),
    ("SparseMatmul", f"{LAYER};20001;81000;81000,4", pytest.approx((20000, 32), rel=0.1)),
    ("SparseConv3dGrad", f"{LAYER};4000,32;81000;4001", (3000, 16)),
]


@pytest.mark.parametrize(("operator", "inputs", "shape"), LAUNCHES)
def test_gradients_attention_and_convolutions_are_timed_at_their_shapes(profile, operator, inputs, shape):
    path = profile((operator, 7.5, inputs, "FLOAT16;" * 6))
    (row,) = report("compare", path, *ONCE)["rows"]
    assert (row["operator"], row["dtype"], row["npu_us"]) == (operator, "float16", 7.5)
    (signature,) = read_profile(path, PLANNERS).groups
    work = plan(signature, Assumptions())
    tracemalloc.start()
    result = work.prepare()()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= work.memory_bytes + 2**20
    assert (result[0] if isinstance(result, tuple) else result).shape == shape


def test_a_submanifold_layer_has_the_stated_neighbours_and_builds_its_map_unless_it_has_a_key(profile):
    path = profile(*(("SubmSparseConv3dV3", 1, f"{LAYER};3000,4;{rest}", "FLOAT") for rest in ("0;9;0", "81000;0;0")))
    assumed = [row["assumed"] for row in report("compare", path, *ONCE, "--occupied", 0.5)["rows"]]
    assert assumed == [f"50.0% of neighbours exist (--occupied), {way} building the map" for way in ("with", "without")]
    assert "--occupied is 2" in refusal("compare", path, "--occupied", 2)
    signature = Signature("SubmSparseConv3dGradV2", ((30000, 1), (3, 3, 3, 1, 1), (30000, 1)), ("float32",), ())
    m = plan(signature, Assumptions(occupied=0.5)).prepare().args[-1]
    assert m.num_pairs == pytest.approx(30000 * 14, rel=0.15)  # The cube's faces have fewer.


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (("GerV2", 9, "4000000;4000000;4000000,4000000", "FLOAT"), "memory limit of 2048 MiB"),
        (("GerV2", 9, f"{10**400};1;{10**400},1", "FLOAT"), "64 bits"),
        (("GerV2", 9, "4;8;8,4", "FLOAT"), "do not fit"),
        (("GerV2", 9, "4;8;4,8", "DOUBLE"), "no double kernel"),
        (("GraphSoftmax", 9, "-1,8;-1", "FLOAT"), "unknown"),
        (("GraphSoftmax", 9, "0,8;0", "FLOAT"), "empty"),
        (("DynamicScatter", 9, "9,3", "FLOAT"), "do not fit"),
        (("MultiScaleDeformableAttn", 9, ATTENTION.replace("3,2;3", "5,2;5"), "FLOAT"), "do not fit"),
        (("SubmSparseConv3dV3", 9, "9,8;3,3,3,16,32;9,4", "FLOAT"), "do not fit"),
        (("SparseMatmul", 9, f"{10**12},16;3,3,3,16,32;9", "FLOAT"), "memory limit"),
        (("SubmSparseConv3dGrad", 9, "5;5;4,2", "INT32;INT32;FLOAT", "N/A"), "no output shape"),
        (("SubmSparseConv3dGrad", 9, "5;5;4,2", "INT32", "4,27,2"), "fewer data types"),
    ],
)
def test_a_shape_that_cannot_run_is_skipped_with_its_reason(profile, row, reason):
    result = report("compare", profile(row, row, GER), *ONCE, "--top", 1)
    assert [row["npu_us"] for row in result["rows"]] == [2]
    ((stated, count),) = result["skipped"].items()
    assert (reason in stated, count) == (True, 2)


def test_the_memory_limit_is_adjustable_and_judged_before_allocating(profile):
    path = profile(("GerV2", 9, "1024;1024;1024,1024", "FLOAT"))
    tracemalloc.start()
    result = lanewise("compare", path, "--max-memory", 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
    assert (result.exit_code, "limit of 8 MiB" in result.stdout) == (2, True)
    assert "no row could be compared" in result.stderr
    assert report("compare", path, *ONCE, "--max-memory", 9)["rows"]


def test_an_ambiguous_duration_needs_the_option(profile):
    path = profile(("GerV2", "1,234", *GER[2:]))
    assert "--decimal" in refusal("compare", path)
    for mark, expected in (("point", 1234), ("comma", 1.234)):
        assert report("compare", path, *ONCE, "--decimal", mark)["rows"][0]["npu_us"] == expected


def test_half_a_million_rows_of_many_shapes(profile):
    path = profile(*(("GraphSoftmax", f"{n}.125", f"{n},8;{n}", "FLOAT;INT32") for n in range(1, 1001)))
    header, rows = path.read_text().split("\n", 1)
    path.write_text(f"{header}\n{rows * 500}")
    result = report("compare", path, *ONCE)
    assert [(row["npu_us"], row["calls"]) for row in result["rows"]] == [(n + 0.125, 500) for n in range(1000, 980, -1)]
    assert result["skipped"] == {"not among the 20 shapes with the most NPU time (--top)": 490_000}


def test_names_are_plain_text(profile, tmp_path):
    name = r"[/red]$\nosuch{$ :smile: 算子"
    chart = tmp_path / "chart.svg"
    path = profile(GER, name=name + "\x1b[2J")
    result = lanewise("compare", path, *ONCE, "--plot", chart)
    assert result.exit_code == 0
    assert name + r"\x1b[2J" in result.stdout
    assert name in chart.read_text(encoding="utf-8")
    assert report("compare", path, *ONCE)["rows"][0]["name"] == name + "\x1b[2J"


def test_bad_paths_are_refused_and_the_profile_is_kept(profile, tmp_path):
    path = profile(GER)
    before = path.read_bytes()
    (tmp_path / "link.png").symlink_to(path)
    assert "overwrite" in refusal("compare", path, "--plot", tmp_path / "link.png")
    assert "must end in .png" in refusal("compare", path, "--plot", tmp_path / "chart")
    assert "No such file" in refusal("compare", tmp_path / "absent.csv")
    assert "Bring op_summary" in refusal("compare", tmp_path)
    assert path.read_bytes() == before
