"""Reading .npy files and headerless dumps."""

import numpy as np
import pytest
from command import refusal

from lanewise.cli._files import Source, as_numbers


@pytest.fixture
def refused(tmp_path):
    return lambda file: refusal("run", "group_points", f"coors={file}", "--out", tmp_path / "out")


def test_bfloat16_in_a_file_with_a_colon_in_its_name(tmp_path):
    np.array([0x3F80, 0xC020], np.uint16).tofile(tmp_path / "12:30.bin")
    assert as_numbers(Source.parse(f"{tmp_path}/12:30.bin:bfloat16:1x2").load()).tolist() == [[1, -2.5]]


def test_a_dump_may_be_padded_to_a_block(tmp_path, refused):
    np.arange(16, dtype=np.int32).tofile(tmp_path / "a.bin")
    assert Source.parse(f"{tmp_path}/a.bin:int32:3x3").load().tolist() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert "holds 64 bytes of data, but int32:4x2 takes 32" in refused(f"{tmp_path}/a.bin:int32:4x2")


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (":int32:5x3", "holds 48 bytes of data, but int32:5x3 takes 60"),
        (":int32:2x3", "holds 48 bytes of data, but int32:2x3 takes 24"),
        (":int32:4294967296x4294967296", "takes 73786976294838206464"),
        ("", "needs a type and a shape"),
        (":object:6", "the type is 'object'"),
        (":int32:-1x3", "the shape is '-1x3'"),
    ],
)
def test_bad_dumps(tmp_path, refused, layout, cause):
    (tmp_path / "a.bin").write_bytes(bytes(48))
    assert cause in refused(f"{tmp_path}/a.bin{layout}")


def test_nothing_is_unpickled(tmp_path, refused):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]), allow_pickle=True)
    assert "pickled" in refused(tmp_path / "a.npy")
    assert not (tmp_path / "unpickled").exists()


def test_a_header_that_claims_a_huge_shape(tmp_path, refused):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i4", "fortran_order": False, "shape": (10**13, 3)})
    assert "holds 0 bytes of data, but int32:10000000000000x3 takes" in refused(tmp_path / "a.npy")


def test_a_file_cut_anywhere(tmp_path, refused):
    path = tmp_path / "a.npy"
    np.save(path, np.zeros((2, 3), np.int32))
    whole = path.read_bytes()
    for size in range(0, len(whole), 3):
        path.write_bytes(whole[:size])
        assert str(path) in refused(path)


@pytest.mark.parametrize("dtype", ["<f4", ">f2", ">i8"])
def test_a_transposed_array_in_either_byte_order(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.array([[1, 2, 3], [4, 5, 6]], dtype).T)
    array = Source(tmp_path / "a.npy").load()
    (tmp_path / "a.npy").write_bytes(b"")
    assert array.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_two_arrays_saved_in_one_file(tmp_path, refused):
    with (tmp_path / "a.npy").open("wb") as file:
        for _ in range(2):
            np.save(file, np.zeros((2, 3), np.int32))
    assert "holds 176 bytes of data, but int32:2x3 takes 24" in refused(tmp_path / "a.npy")


def test_files_that_hold_no_numbers(tmp_path, refused):
    np.save(tmp_path / "text.npy", np.array(["a"]))
    (tmp_path / "folder.npy").mkdir()
    assert "must hold integers or floats" in refused(tmp_path / "text.npy")
    assert "not a regular file" in refused(tmp_path / "folder.npy")
    assert "No such file" in refused("~no such user/a.npy")
    assert r"[red]\x1b[2J\n.npy: No such file" in refused(tmp_path / "[red]\x1b[2J\n.npy")
