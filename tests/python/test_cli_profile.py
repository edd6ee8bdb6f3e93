"""The profile reader: each spelling gives the clean file's result, or a message that names the cause."""

import csv
import io
from pathlib import Path

import pytest

from lanewise.cli._common import BadInput
from lanewise.cli._generated import PLANNERS
from lanewise.cli._profile import Signature, read_profile

SAMPLES = Path(__file__).parents[2] / "examples" / "profiles"
HEADER = "Type;Duration(us);Input Shapes;Input Data Types\n"


@pytest.fixture
def read(tmp_path):
    def read(content, decimal=None):
        path = tmp_path / "profile.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_profile(path, PLANNERS, decimal)

    return read


def saved(rows, cell=str, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode(encoding)


def facts(profile):
    return {key: (group.name.lower(), group.durations_us) for key, group in profile.groups.items()}, profile.skipped


def with_durations(*cells, delimiter=";"):
    rows = [HEADER.strip().split(";"), *(["GraphSoftmax", cell, "9,8;9", "FLOAT;INT32"] for cell in cells)]
    return saved(rows, delimiter=delimiter)


@pytest.mark.parametrize("tail", [bytes(4096), "检".encode()[:-1]], ids=["unwritten blocks", "half a character"])
def test_the_rows_before_a_damaged_end_are_read(read, tail):
    clean = with_durations("1.5", "2.5").replace(b"Types", "Types;检测器".encode())
    assert facts(read(clean + tail))[0] == facts(read(clean))[0]


def decimal_comma(cell):
    return cell.replace(".", ",")


SPELLINGS = {
    "byte-order mark": lambda rows: saved(rows, encoding="utf-8-sig"),
    "CRLF": lambda rows: saved(rows, lineterminator="\r\n"),
    "CR": lambda rows: saved(rows, lineterminator="\r"),
    "semicolons": lambda rows: saved(rows, delimiter=";"),
    "semicolons and decimal commas": lambda rows: saved(rows, decimal_comma, delimiter=";"),
    "GBK": lambda rows: saved(rows, encoding="gbk"),
    "UTF-16 with tabs": lambda rows: saved(rows, encoding="utf-16", delimiter="\t"),
    "UTF-16LE, no mark": lambda rows: saved(rows, encoding="utf-16-le"),
    "UTF-16BE, no mark": lambda rows: saved(rows, encoding="utf-16-be"),
    "lower case": lambda rows: saved(rows, str.lower),
    "upper case": lambda rows: saved(rows, str.upper),
    "blank rows": lambda rows: saved([line for row in rows for line in ([], [""] * len(row), row)]),
    "title": lambda rows: saved([['Run 3; "Type" B'], ["Name", "night"], [], *rows]),
    "single quoting": lambda rows: saved(rows, lambda cell: cell.strip('"')),
    "cells end in a tab": lambda rows: saved(rows, lambda cell: cell + "\t"),
    "lines end in a comma": lambda rows: saved([rows[0], *([*row, ""] for row in rows[1:])]),
    "columns reversed": lambda rows: saved(row[::-1] for row in rows),
    "header repeated": lambda rows: saved([*rows[:3], rows[0], *rows[3:]]),
    "all at once": lambda rows: saved(
        [["title"], [], *rows], lambda cell: decimal_comma(cell).upper(), "gbk", delimiter=";", lineterminator="\r\n"
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", ["op_summary", "kernel_details"])
def test_a_spelling_reads_as_the_clean_file(read, kind, spelling):
    title, *rows = csv.reader((SAMPLES / f"{kind}_invented.csv").read_text().replace("gat/", "注意力/").splitlines())
    assert "invented" in title[0]
    groups, skipped = clean = facts(read(saved(rows)))
    softmax = Signature("GraphSoftmax", ((88648, 8), (88648,)), ("float32", "int32"), ((88648, 8),))
    assert groups[softmax] == ("注意力/softmax", [300, 310.5])
    assert len({key.operator for key in groups}) == 5
    assert skipped == {"another operator": 1, "no shapes: profile at level 1 or above": 1}
    assert facts(read(SPELLINGS[spelling](rows))) == clean


@pytest.mark.parametrize("others", [0, 20_000])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("détecteur", "Größe", "señal", "cœur")),
        *((name, "gb18030") for name in ("主干网络", "检测器", "conv卷积", "第1层")),
        ("detector", "ascii"),
        *(("détecteur/检测器", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
    ],
)
def test_a_name_keeps_its_letters_and_a_guessed_code_page_is_stated(read, name, encoding, others):
    ours, theirs = f"head/{name}/update;GerV2;2.5;9;FLOAT\n" * 50, "backbone/add;Add;1.5;9;FLOAT\n" * others
    profile = read(f"Name;{HEADER}{theirs}{ours}".encode(encoding))
    (group,) = profile.groups.values()
    assert (group.name, group.durations_us) == (f"head/{name}/update", [2.5] * 50)
    assert (f"read as {encoding}" in "".join(profile.notes)) == (encoding in ("cp1252", "gb18030"))


@pytest.mark.parametrize(
    ("cells", "delimiter", "decimal", "expected"),
    [
        (["1.234"], ",", None, [1.234]),
        (["1,234", "2,5"], ";", None, [1.234, 2.5]),
        (["1.234", "2,5"], ";", None, [1234, 2.5]),
        (["1.234", "0.125"], ";", None, [1.234, 0.125]),
        (["1,234", "1,234.5"], ",", None, [1234, 1234.5]),
        (["1\xa0234,5", "1,5E+03"], ";", None, [1234.5, 1500]),
        (["1.234"], ";", ".", [1.234]),
        (["1.234"], ";", ",", [1234]),
    ],
)
def test_the_decimal_mark_comes_from_the_whole_file(read, cells, delimiter, decimal, expected):
    (group,) = read(with_durations(*cells, delimiter=delimiter), decimal).groups.values()
    assert group.durations_us == expected


def test_a_mark_that_only_the_delimiter_suggests_is_stated(read):
    profile = read(with_durations("1,234"))
    assert [group.durations_us for group in profile.groups.values()] == [[1.234]]
    assert "1,234 on line 2 was read with ','" in profile.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_durations("1.234"), "1.234 on line 2 could hold.*--decimal"),
        (with_durations("1,234", delimiter=","), "1,234 on line 2 could hold.*--decimal"),
        (with_durations("1.5", "2,5"), "mix decimal marks, 1.5 on line 2 and 2,5 on line 3"),
        ("OP Type,Core Type,Count,Total Time(us)\nGerV2,AI_CORE,1,2\n", "no shapes.*Bring op_summary.*kernel_details"),
        ("Op Name,Op Type,Task Duration(us),Block Dim\ng,vector,1,8\n", "no shapes.*Bring op_summary.*kernel_details"),
        (HEADER.replace("(us)", "(ms)"), r"no column Task Duration\(us\)"),
        ("Type;" + HEADER, "two columns are called Type"),
        (HEADER + "GraphSoftmax;1;9,8;9;FLOAT;INT32\n", "line 2 has 6 cells"),
        (HEADER + 'Add;1;"9;FLOAT\nAdd;1;9;FLOAT\n', "line 2 .* a quote is not closed"),
        (HEADER + '"GerV2;1;N/A;FLOAT"\n', "line 2 is a whole row in one cell"),
        (HEADER, "no rows"),
        ("", "empty"),
        ("x,y\n1,2\n", "no header"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        pytest.param(bytes(1 << 20) + b"x", "NUL bytes", id="a long run of NUL bytes"),
    ],
)
def test_a_refusal_names_the_cause(read, content, cause):
    with pytest.raises(BadInput, match=cause):
        read(content)


def test_unusable_rows_are_counted_by_reason(read):
    rows = b"GerV2;1;2x3;FLOAT\nGerV2;1;2,3;N/A\nGerV2;1\nTotal\n"
    profile = read(with_durations("N/A", "", "0", "-1", "inf", "1e999", "1.2.3") + rows)
    assert not profile.groups
    assert profile.skipped == {
        "no duration": 3,
        "the duration is not a positive number": 4,
        "the shapes are not lists of whole numbers": 1,
        "no data types": 1,
        "no shapes: profile at level 1 or above": 1,
        "another operator": 1,
    }


@pytest.mark.parametrize("last", ["Duration(us)", "Input Data Types", "Output Shapes", "Core"])
def test_a_row_cut_anywhere_is_read_right_or_counted_as_cut(read, last):
    row = {"Type": "GerV2", "Duration(us)": "310.5", "Input Shapes": '"4;8;4,8"', "Input Data Types": "FLOAT16"}
    row |= {"Output Shapes": '"4,8"', "Core": "AI_CORE"}
    row[last] = row.pop(last)
    one, two = (saved([row, *[row.values()] * count]) for count in (1, 2))
    for size in range(len(one) + 1, len(two)):
        profile = read(two[:size])
        assert profile.groups == read(one if profile.skipped else two).groups
        assert all("cut short" in reason for reason in profile.skipped)
    # Without the last line break, a cell in quotes is whole, and one that is not read does not matter.
    assert bool(profile.skipped) == (last in ("Duration(us)", "Input Data Types"))
