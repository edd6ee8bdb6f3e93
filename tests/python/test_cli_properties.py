"""Each reader gives back what was written. Of any other bytes it makes a sound result or a clear refusal."""

import csv
import io
import math
import re
import struct
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from command import ONCE, lanewise
from hypothesis import event, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from memory import capped
from properties import seeded
from pypcd4 import Encoding, PointCloud

from lanewise.cli._common import BadInput
from lanewise.cli._files import Source, save
from lanewise.cli._generated import PLANNERS
from lanewise.cli._profile import Signature, read_profile
from lanewise.cli._scans import read_scan


def random_bits(dtype, shape):
    return np.ndarray(shape, dtype, np.random.default_rng(0).bytes(8 * math.prod(shape) + 8))


NUMBER_TYPES = arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes()
ANY_ARRAY = st.builds(random_bits, NUMBER_TYPES, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
# Eighths, which text holds exactly.
CLOUDS = st.tuples(st.integers(1, 9), st.integers(3, 6)).map(
    lambda shape: random_bits(np.dtype("i2"), shape) / np.float32(8)
)
NUMBERS = [str(n).encode() for n in (0, 1, -1, 2, 3, 7, 10**6, 2**31, 2**32 - 1, 2**63, 10**30, 0.5, True)]
TOKENS = [
    *(bytes([byte]) for byte in b"\0\xff\n\r\t \"',;()[#-_"),
    struct.pack("<I", 2**32 - 1),
    b"\xef\xbb\xbf",
    b"(" * 300,
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


@st.composite
def damaged(draw, files):
    data = draw(files)
    for _ in range(draw(st.integers(1, 3))):
        numbers = [match.span() for match in re.finditer(rb"[0-9]+", data[:1000])]
        if numbers and draw(st.booleans()):
            (start, end), new = draw(st.sampled_from(numbers)), draw(st.sampled_from(NUMBERS))
            # Taking the difference from the padding keeps the length of a .npy header right.
            rest = data[end:].replace(b" " * (len(new) - end + start) + b"\n", b"\n", data.startswith(b"\x93"))
        else:
            start, new = draw(st.integers(0, len(data))), draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
            rest = data[start + draw(st.sampled_from([0, len(new), len(new), 7, len(data)])) :]
        data = data[:start] + new + rest
    return data


def any_bytes(files):
    return st.one_of(damaged(files), damaged(files), damaged(files), st.binary(max_size=200))


def attempt(read, path, data):
    """The result, or None after a refusal that names the file."""
    path.write_bytes(data)
    try:
        with capped(32):
            result = read(path)
    except BadInput as error:
        event("refused")
        assert str(path) in str(error)
        return None
    return result


def npy_bytes(array, fortran_order, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.array(array, order="F" if fortran_order else "C"), version)
    return file.getvalue()


def npy_files(values):
    return st.builds(npy_bytes, values, st.booleans(), st.sampled_from([(1, 0), (2, 0), (3, 0)]))


def assert_same_bits(result, expected):
    assert (result.shape, result.dtype, result.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


@seeded(50)
@given(ANY_ARRAY, st.data())
def test_arrays_round_trip(folder, array, data):
    assert_same_bits(attempt(lambda p: Source(p).load(), folder / "a.npy", data.draw(npy_files(st.just(array)))), array)
    array = np.atleast_1d(array.astype(array.dtype.name))
    for name in ("a.npy", "a.bin"):
        assert_same_bits(Source.parse(save(folder / name, array)).load(), array)


@pytest.mark.filterwarnings("ignore")  # np.load remarks on a damaged header.
@seeded(150)
@given(any_bytes(npy_files(ANY_ARRAY)))
def test_any_npy_is_read_as_numpy_reads_it_or_refused(folder, data):
    array = attempt(lambda path: Source(path).load(), folder / "a.npy", data)
    if array is not None:
        assert_same_bits(array, np.load(folder / "a.npy"))


@seeded(100)
@given(
    st.sampled_from([0, 1, 2, 4, 6, 8, 24]).flatmap(lambda size: st.binary(min_size=size, max_size=size)),
    st.sampled_from(["float32", "bfloat16", "uint8", "int64", "O", ""]),
    st.lists(st.sampled_from([0, 1, 1, 2, 3, -1, 2**31, 10**17, 10**30, "", "\u0663"]), max_size=4) | st.just([1] * 70),
)
def test_any_dump_is_read_whole_or_refused(folder, data, dtype, shape):
    array = attempt(lambda p: Source.parse(f"{p}:{dtype}:{'x'.join(map(str, shape))}").load(), folder / "a.bin", data)
    if array is not None:
        assert (list(array.shape), array.tobytes()) == (shape, data)


@st.composite
def pcd_files(draw, clouds):
    cloud, file = draw(clouds), io.BytesIO()
    order = draw(st.permutations(range(cloud.shape[1])))
    fields, types = [("x", "y", "z", "i", "t", "ring")[i] for i in order], [draw(st.sampled_from("fd")) for _ in order]
    encoding = draw(st.sampled_from([Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED]))
    PointCloud.from_points(cloud[:, order], fields, types).save(file, encoding)
    data = file.getvalue()
    if draw(st.booleans()):
        data = re.sub(rb"COUNT.*\n", b"# no COUNT\n", data, count=1)
    if encoding == Encoding.ASCII:
        data = data.replace(b" ", draw(st.sampled_from([b" ", b"\t", b"  "])))
        data = data.replace(b"\n", draw(st.sampled_from([b"\n", b"\r\n", b" \n", b"\n\n"])))
    return data


@seeded(50)
@given(CLOUDS, st.data())
def test_scans_round_trip(folder, cloud, data):
    files = {"a.npy": npy_files(st.just(cloud)), "a.pcd": pcd_files(st.just(cloud))}
    for name, strategy in files.items():
        assert_same_bits(attempt(read_scan, folder / name, data.draw(strategy)).astype(np.float32), cloud[:, :3])
    points = attempt(lambda path: read_scan(path, cloud.shape[1]), folder / "a.bin", cloud.astype("<f4").tobytes())
    assert_same_bits(points, cloud[:, :3])


@pytest.mark.parametrize(
    ("name", "files"),
    [("a.bin", CLOUDS.map(np.ndarray.tobytes)), ("a.npy", npy_files(CLOUDS)), ("a.pcd", pcd_files(CLOUDS))],
    ids=["bin", "npy", "pcd"],
)
@seeded(70)
@given(st.data())
def test_any_scan_is_read_or_refused(folder, name, files, data):
    content = data.draw(any_bytes(files))
    points = attempt(read_scan, folder / name, content)
    if points is not None:
        assert points.shape[1] == 3
        if name == "a.pcd":
            assert len(points) == int(re.findall(rb"(?i)POINTS\s+([0-9_]+)", content)[-1])
        else:
            stored = (
                np.load(folder / name) if name == "a.npy" else np.frombuffer(content, "<f4").reshape(len(points), -1)
            )
            np.testing.assert_array_equal(points, stored[:, :3])


SHAPES = st.lists(st.lists(st.integers(0, 10**7), min_size=1, max_size=3).map(tuple), min_size=1, max_size=3).map(tuple)
ROWS = st.tuples(
    st.text(st.sampled_from("ab/ ,;\"'\u7b97"), max_size=6),
    st.sampled_from([*PLANNERS, "Add"]),
    st.integers(1, 10**9).map(lambda n: n / 1000),
    SHAPES,
    st.sampled_from([("FLOAT", "float32"), ("FLOAT16", "float16"), ("DT_BF16", "bfloat16")]),
)


@seeded(50)
@given(
    st.lists(ROWS, min_size=1, max_size=5),
    st.permutations(range(5)),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_profiles_round_trip(folder, rows, order, marks, encoding, quoting):
    (delimiter, decimal), text, expected = marks, io.StringIO(), defaultdict(list)
    table = [["Op Name", "OP Type", "Task Duration(us)", "Input Shapes", "Input Data Types"]]
    for name, operator, duration, shapes, (spelled, dtype) in rows:
        cell = ";".join(",".join(map(str, shape)) for shape in shapes)
        table.append([name, operator, f"{duration:.3f}".replace(".", decimal), f'"{cell}"', spelled])
        if operator in PLANNERS:
            expected[Signature(operator, shapes, (dtype,), ())].append(duration)
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([row[i] for i in order] for row in table)
    (folder / "a.csv").write_bytes(text.getvalue().encode(encoding))
    profile = read_profile(folder / "a.csv", PLANNERS, decimal)
    assert {signature: group.durations_us for signature, group in profile.groups.items()} == expected


PROFILE = b"""Name,Type,Duration(us),Input Shapes,Input Data Types,Output Shapes
a,GerV2,1.5,"4;8;4,8",FLOAT;FLOAT;FLOAT,"4,8"
b,GraphSoftmax,2.5,"9,8;9",FLOAT16;INT32,"9,8"
c,DynamicScatter,3.5,"9,3;4;9",DT_BF16;INT32;INT32,"4,3"
d,DeformableAggregation,4.5,"1,7,8;3,2,2;3,2;1,5,1,3,2;1,5,1,3,2,2",FLOAT;INT32;INT32;FLOAT;FLOAT,"1,5,8"
e,SubmSparseConv3dGrad,5.5,"5;5;4,2",INT32;INT32;FLOAT,"4,27,2"
"""
PROFILES = st.sampled_from(
    [PROFILE, *(path.read_bytes() for path in sorted(Path(__file__).parents[2].glob("examples/profiles/*.csv")))]
)


@seeded(100)
@given(any_bytes(PROFILES | st.just(PROFILE.decode().encode("utf-16"))))
def test_any_profile_is_read_or_refused(folder, data):
    profile = attempt(lambda path: read_profile(path, PLANNERS), folder / "a.csv", data)
    if profile is not None:
        durations = [duration for group in profile.groups.values() for duration in group.durations_us]
        assert all(0 < duration < np.inf for duration in durations)
        assert 0 < len(durations) + profile.skipped.total() <= len(data.splitlines())


@seeded(20)
@given(damaged(st.just(PROFILE)))
def test_any_profile_is_compared_or_refused(folder, data):
    (folder / "a.csv").write_bytes(data)
    with capped(64):
        result = lanewise("compare", folder / "a.csv", *ONCE, "--max-memory", 8)
    assert "out of memory" not in result.output
    assert result.exit_code == 0 or (result.exit_code == 2 and "a.csv" in result.stderr)
