"""`lanewise bench`, and the scans that it reads."""

import pickle

import numpy as np
import pytest
from command import ONCE, lanewise, refusal, report
from pypcd4 import Encoding, PointCloud

import lanewise as lw
from lanewise.cli._lidar import generate_scan
from lanewise.cli._scans import read_scan

# Two neighbouring voxels, the second holding two points, then two points that are dropped.
POINTS = np.float32([[1.05, 1.05, 0], [1.15, 1.05, 0], [1.16, 1.05, 0], [500, 0, 0], [np.nan, 0, 0]])


def save_pcd(path, fields=("intensity", "x", "y", "z")):
    PointCloud.from_points(np.pad(POINTS, ((0, 0), (1, 0))), fields, [np.float32] * 4).save(path, Encoding.BINARY)


def test_every_operator_is_timed_on_every_isa_and_drawn(tmp_path):
    np.save(tmp_path / "$x^$.npy", POINTS)
    result = report("bench", tmp_path / "$x^$.npy", *ONCE, "--plot", tmp_path / "chart.png")
    assert (result["points"], result["points_in_range"]) == (5, 3)
    assert [row["operator"] for row in result["rows"]] == [
        "ger",
        "graph_softmax",
        "dynamic_scatter",
        "deformable_aggregation",
        "subm_conv_grad_im2col",
        "sparse_conv",
    ]
    assert result["rows"][-1]["work"].startswith("2 voxels, 4 pairs")
    assert all(list(row["us"]) == lw.info()["available_isas"] for row in result["rows"])
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_without_a_scan_it_says_that_it_generated_one():
    best = lw.info()["isa"]
    title, header, *_ = lanewise("bench", *ONCE, "--isa", best).stdout.splitlines()
    assert title.startswith("generated scan")
    assert header.split() == ["operator", "work", best, "us"]


def test_the_generated_scan_has_surfaces():
    cells = lw.dynamic_voxelize(generate_scan(), (0.1, 0.1, 0.15), (-80, -80, -3, 80, 80, 6))
    sites = np.pad(lw.group_points(cells)[2], ((0, 0), (1, 0)))
    assert lw.conv_map(sites, (60, 1600, 1600), 3, subm=True).num_pairs > 4 * len(sites) > 40_000


@pytest.mark.parametrize(("name", "stored", "given"), [("a.bin", 4, None), ("a.PCD.bin", 5, None), ("a.bin", 6, 6)])
def test_bin(tmp_path, name, stored, given):
    np.pad(POINTS, ((0, 0), (0, stored - 3))).astype("<f4").tofile(tmp_path / name)
    np.testing.assert_array_equal(read_scan(tmp_path / name, given), POINTS)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("columns", range(3, 9))
@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin"])
def test_the_values_of_a_bin_tell_its_columns(tmp_path, name, columns, shuffled):
    rng = np.random.default_rng(0)
    points = generate_scan()[::96]  # Their number divides by 4 and 5, so the size tells nothing.
    points = rng.permutation(points) if shuffled else points
    np.hstack([points, rng.random((len(points), columns - 3), np.float32)]).tofile(tmp_path / name)
    np.testing.assert_array_equal(read_scan(tmp_path / name), points)


@pytest.mark.parametrize(("name", "save"), [("a.npy", lambda path: np.save(path, POINTS)), ("a.pcd", save_pcd)])
def test_a_scan_is_known_by_its_bytes(tmp_path, name, save):
    save(tmp_path / name)
    np.testing.assert_array_equal(read_scan((tmp_path / name).rename(tmp_path / "a.bin")), POINTS)


@pytest.mark.parametrize("name", ["a.npy", "a.pcd"])
def test_a_scan_in_map_coordinates_keeps_its_voxels(tmp_path, name):
    points = POINTS + np.array([691200, 5335040, 510])
    np.save(tmp_path / "a.npy", points)
    PointCloud.from_points(points, ["x", "y", "z"], [np.float64] * 3).save(tmp_path / "a.pcd")
    result = report("bench", tmp_path / name, *ONCE, "--isa", lw.info()["isa"])
    assert (result["origin"], result["points_in_range"]) == ([691201, 5335041, 510], 3)
    assert result["rows"][-1]["work"].startswith("2 voxels, 4 pairs")


PCD = {"VERSION": "0.7", "FIELDS": "i x y z", "SIZE": "4 4 4 4", "TYPE": "F F F F", "COUNT": "1 1 1 1"}
PCD |= {"WIDTH": 5, "HEIGHT": 1, "POINTS": 5}


@pytest.mark.parametrize("data", ["ascii", "binary"])
@pytest.mark.parametrize(
    "changes",
    [
        {"VERSION": ".5"},
        {"VERSION": "0.6"},
        {"WIDTH": None, "HEIGHT": None},
        {"SIZE": None, "TYPE": None, "COUNT": None},
        {"FIELDS": None, "COLUMNS": "i x y z"},
        {"FIELDS": "Intensity_(dB) x y z"},
        {"TYPE": "U f f f"},
        {"FIELDS": "i x gone y z", "SIZE": "4 4 4 4 4", "TYPE": "F F F F F", "COUNT": "1 1 0 1 1"},
    ],
    ids=str,
)
def test_a_header_that_the_point_cloud_library_takes(tmp_path, changes, data):
    lines = {"VERSION": None, "COLUMNS": None} | PCD | changes | {"DATA": data}
    rows = np.pad(POINTS, ((0, 0), (1, 0)), constant_values=0.5)
    with (tmp_path / "a.pcd").open("wb") as file:
        file.write("".join(f"{key} {value}\n" for key, value in lines.items() if value).encode())
        file.write(rows.tobytes()) if data == "binary" else np.savetxt(file, rows)
    np.testing.assert_array_equal(read_scan(tmp_path / "a.pcd"), POINTS)


def cut(save, size):
    def write(path):
        save(path)
        path.write_bytes(path.read_bytes()[:-size])

    return write


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.bin", lambda path: None, "No such file"),
        ("a.bin", lambda path: path.touch(), "is empty"),
        ("a.bin", POINTS.tofile, "60 bytes, which is no multiple of 16"),
        ("a.bin", generate_scan()[:400].astype(np.float64).tofile, "float64"),
        ("a.bin", lambda path: np.savetxt(path, POINTS), "is text"),
        ("a.bin", lambda path: path.write_bytes(b"ply\nformat ascii 1.0\n".ljust(64)), "is a PLY file"),
        ("a.las", lambda path: path.write_bytes(b"LASF" + bytes(252)), "is a LAS or LAZ file"),
        ("a.e57", POINTS.tofile, ".bin, .npy or .pcd"),
        ("a.npy", lambda path: path.write_bytes(pickle.dumps(POINTS)), "not a .npy file"),
        ("a.npy", lambda path: np.save(path, POINTS.astype(object)), "pickled objects"),
        ("a.npy", cut(lambda path: np.save(path, POINTS), 4), "holds 56 bytes of data"),
        ("a.npy", lambda path: np.save(path, POINTS[:, :2]), "[5, 2]"),
        ("a.npy", lambda path: np.save(path, np.zeros((3, 100))), "transpose"),
        ("a.npy", lambda path: np.save(path, POINTS * np.nan), "none of its 5 points"),
        ("a.pcd", POINTS.tofile, "not a PCD file"),
        ("a.pcd", cut(save_pcd, 16), "holds 4 points, but its header says 5"),
        ("a.pcd", lambda path: save_pcd(path, fields=("a", "b", "c", "d")), "needs x, y and z"),
    ],
)
def test_a_bad_scan_is_refused_with_its_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    message = refusal("bench", tmp_path / name)
    assert name in message
    assert cause in message
