"""A profile that msprof cut into slices."""

import pytest
from command import ONCE, refusal, report

HEADER = "Op Name,OP Type,Task Duration(us),Input Shapes,Input Data Types\n"


def write(folder, suffixes, first=1):
    """Slices of one row each, whose durations count up."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"op_summary_{suffix}.csv" for suffix in suffixes]
    for duration, path in enumerate(paths, first):
        path.write_text(f'{HEADER}a,GerV2,{duration},"4;8;4,8",FLOAT\n')
    return paths


def figures(path):
    result = report("compare", path, *ONCE)
    return [(row["calls"], row["npu_us"]) for row in result["rows"]], result["files"]


@pytest.mark.parametrize(
    "suffixes",
    [
        [f"slice_{number}_20250101120000" for number in range(11)],
        ["20250101120059", "slice_1_20250101120100", "slice_2_20250101120107"],
        ["0_1_slice_0", "0_1_slice_1"],
    ],
    ids=["one time", "a time each, and no number on the first", "by device and iteration"],
)
def test_a_folder_or_any_slice_gives_the_whole(tmp_path, suffixes):
    paths = write(tmp_path / "PROF_1/mindstudio_profiler_output", suffixes)
    (paths[0].parent / "op_statistic_slice_1_20250101120000.csv").write_text("other")
    for path in (tmp_path, paths[0].parent, paths[0], paths[-1]):
        assert figures(path) == ([(len(paths), (len(paths) + 1) / 2)], list(map(str, paths)))


def test_profiles_in_one_folder_are_kept_apart(tmp_path):
    write(tmp_path, ["slice_0_20250101120000", "slice_1_20250101120001"])
    later = write(tmp_path, ["slice_0_20250101130000", "slice_1_20250101130001"], 10)
    whole, other_device = write(tmp_path, ["20250101140000", "1_20250101120000"], 20)
    assert [figures(path)[0] for path in (later[1], whole, other_device)] == [[(2, 10.5)], [(1, 20)], [(1, 21)]]
    message = refusal("compare", tmp_path)
    assert "holds 4 profiles" in message
    assert later[0].name in message


def test_a_missing_slice_is_stated_an_empty_one_is_harmless_and_a_damaged_one_is_named(tmp_path):
    first, _, last = write(tmp_path, ["slice_0", "slice_2", "slice_3"])
    last.write_text(HEADER)
    result = report("compare", first, *ONCE)
    assert result["rows"][0]["calls"] == 2
    assert "Slice 1 was not found" in result["notes"][1]
    (tmp_path / "chart.png").symlink_to(last)
    assert "overwrite" in refusal("compare", first, "--plot", tmp_path / "chart.png")
    last.write_text("")
    assert f"{last}: the file is empty" in refusal("compare", first)


def test_a_full_last_slice_is_stated(tmp_path, monkeypatch):
    monkeypatch.setattr("lanewise.cli._profile.SLICE_ROWS", 3)
    first, last = write(tmp_path, ["slice_0", "slice_1"])
    for path in first, last:
        path.write_text(path.read_text() + "b,Add,1,4,FLOAT\n")
        assert ("is full" in report("compare", first, *ONCE)["notes"][-1]) == (path == last)
