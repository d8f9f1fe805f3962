"""The one reader of tables, and labels in workbooks."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pytest

import actbench
from actbench import ActbenchError
from actbench.readers import table
from actbench.readers.table import checked_numbers, parse_table, read_table, to_numbers
from tests.helpers import shifting, write_video


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "content", "lines", "skipped"),
    [
        ("a.csv", "id,score\nNA,0.5\n007,\n", [2, 3], []),
        ("a.csv", "Title\n\nid;score\n;%\nNA;0.5\n# a remark\n007;\n", [5, 7], [1, 4, 6]),
        ("a.tsv", "id\tscore\t\nNA\t0.5\t\nID\tScore\n007\n", [2, 4], []),
        ("a.md", "Hi\n|id|**score**|\n|-|-:|\n|`NA`|0.5|\n|007||\nBye", [4, 5], [1, 6]),
        ("a.json", '[\n{"id": "NA", "score": 0.5},\n\n{"id": "007"}]', [2, 4], []),
        ("a.jsonl", '{"id": "NA", "score": [0.5]}\n{"id": "007", "score": null}', [1, 2], []),
        ("a.xlsx", [["Title"], [], ["id", "score"], ["NA", 0.5], [], ["007"]], [4, 6], [1]),
    ],
)
def test_every_format_gives_strings_by_line(tmp_path, name, content, lines, skipped):
    path = tmp_path / name
    if isinstance(content, str):
        path.write_text(content)
    else:
        workbook(path, one=content)
    sheet = read_table(path)
    assert sheet.frame.to_dict("list") == {"id": ["NA", "007"], "score": ["0.5", ""]}
    assert sheet.frame.index.tolist() == lines
    assert [line.number for line in sheet.skipped] == skipped


def test_known_headings_tell_the_header_from_a_title_that_is_as_wide():
    sheet = parse_table("Study,May\nvideo,label\na,label", lambda cell: cell in ("video", "label"))
    assert sheet.columns == {"video": ["a"], "label": ["label"]}


def test_numbers_are_read_as_people_write_them():
    cells = ["1,5", "\N{MINUS SIGN}2", "93.1 %", "1e-3", "1_0", "nan", "-"]
    frame = parse_table("\n".join(["name;value", *(f"x;{cell}" for cell in cells)])).frame
    np.testing.assert_array_equal(to_numbers(frame["value"]), [1.5, -2, 93.1, 0.001, *[np.nan] * 3])
    assert checked_numbers(parse_table("a;b\n1,5;2\n3;4,25").frame).tolist() == [
        [1.5, 2],
        [3, 4.25],
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1;2\n3;", "line 3 has no number for b"),
        ("1;2\n1e999;4", "line 3 has '1e999' for a"),
        ("1,5;2\n3;4.5", "line 2 has '1,5' and line 3 has '4.5'"),
        ("1,500;2\n3;4", "may mark thousands"),
        ("1%;2%\n3%;4", "line 3 has '4'. Give all numbers a % sign"),
    ],
)
def test_unclear_numbers_are_named_by_line(rows, cause):
    with pytest.raises(ValueError, match=cause):
        checked_numbers(parse_table(f"a;b\n{rows}").frame)


def test_a_damaged_or_inflated_workbook_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.xlsx"
    path.write_text("video,label\n")
    with pytest.raises(ValueError, match="not a workbook"):
        read_table(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000)
    monkeypatch.setattr(table, "MAX_BYTES", 10_000)
    with pytest.raises(ValueError, match="passes the limit"):
        read_table(path)


@pytest.fixture
def prepare(tmp_path):
    for number in (1, 2):
        write_video(tmp_path / f"videos/{number}.avi", shifting(50, shape=(16, 24), seed=number))

    def prepare(sheets, **options):
        labels = workbook(tmp_path / "labels.xlsx", **sheets)
        return actbench.prepare(
            "mine", tmp_path / "videos", labels, "none", progress=False, **options
        )

    return prepare


def test_a_labs_workbook_has_a_title_numbers_and_times(prepare, tmp_path):
    rows = [
        ["Session 4, scored in May"],
        [],
        [None, "Video", "Class", "Start\n(s)", "End", "Subject", "Notes"],
        [None, 1, 1.0, 0.2, datetime.time(0, 0, 1, 400_000), 7.0, 'tired,\n"slow"'],
        [None, 2.0, 2, datetime.timedelta(seconds=1), 2, 8],
    ]
    classes = workbook(tmp_path / "classes.xlsx", one=[["id", "name"], [1.0, "sit"], [2, "wave"]])
    videos = prepare({"one": rows}, classes=classes).videos
    assert {video_id: video.group for video_id, video in videos.items()} == {
        "sit/1@0.2-1.4s": "7",
        "wave/2@1-2s": "8",
    }


def test_no_sheet_of_a_workbook_is_lost_in_silence(prepare):
    sheets = {"May": [["1.avi", "sit"], ["2.avi", "wave"]], "My notes": [["more to come"]]}
    with pytest.raises(ActbenchError, match="--map 'sheet:My notes=ignore' to read sheet:May"):
        prepare(sheets)
    assert prepare(sheets, mapping={"sheet:My notes": "ignore"}).classes == ("sit", "wave")


@pytest.mark.parametrize(("cell", "cause"), [("sit\neat", "several lines"), ("#REF!", "failed")])
def test_a_workbooks_cell_that_is_no_class_is_named(prepare, cell, cause):
    with pytest.raises(ActbenchError, match=f"line 3 .*{cause}"):
        prepare({"one": [["video", "label"], ["1.avi", "sit"], ["2.avi", cell]]})
