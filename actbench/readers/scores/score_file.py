"""Reads an outside model's file: for each video, a predicted class or a score for every class."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError, abbreviate
from actbench.readers import csv_io
from actbench.readers.csv_io import Row, Sheet
from actbench.readers.roles import CLASS, IGNORE, Roles, folded, map_option, side_named
from actbench.readers.scores import score_arrays, videomae
from actbench.readers.scores.class_names import ClassNames
from actbench.readers.scores.score_columns import ScoreColumns

ROLES = ("video", "prediction", "scores", "label", "split", IGNORE, CLASS)
_VIDEO_HEADINGS = ("video", "video_id", "id")
_LIST = re.compile(r"(?:tensor\(|array\()?\[+([^\[\]]+)\]+\)?")

TrueLabel = Callable[[str], int | None]  # of a video as the file names it; None if it is unknown


@dataclass(frozen=True)
class Scored:
    """One video's predictions."""

    line: int
    video: str
    split: int | None
    probabilities: Array


def _video_column(sheet: Sheet, true_label: TrueLabel, roles: Roles) -> int:
    """Return the mapped column, or else the one that names most of the dataset's videos."""
    for column in sheet.filled:
        if roles.among(sheet.name(column), ["video"]):
            return column

    def merit(column: int) -> tuple[int, bool, bool]:
        cells = {row.cells[column] for row in sheet.rows[:50]}
        known = sum(true_label(cell) is not None for cell in cells)
        # A row's number may happen to be a video's name, so the heading breaks ties.
        heading = folded(sheet.name(column))
        return known, heading in _VIDEO_HEADINGS[:2], not all(map(str.isdecimal, cells))

    columns = [i for i in sheet.filled if not roles.peek(sheet.name(i))]
    headed = [i for each in _VIDEO_HEADINGS for i in columns if folded(sheet.name(i)) == each]
    if headed and folded(sheet.name(headed[0])) == "video":
        return headed[0]
    best = max([*headed, *columns], key=merit, default=None)
    if best is not None and best not in headed and true_label(sheet.header[best]) is not None:
        raise ValueError("no header row names its columns. Add one, such as video,prediction")
    if best is not None and merit(best)[0]:
        return best
    if headed:
        return headed[0]
    options = abbreviate((map_option(sheet.name(i), "video") for i in columns), 4)
    raise ValueError(f"no column names the dataset's videos. If one should, give one of {options}")


def _split_column(sheet: Sheet, classes: Sequence[str], roles: Roles) -> int | None:
    mapped = [i for i in sheet.filled if roles.among(sheet.name(i), ["split"])]
    free = [i for i in sheet.filled if not roles.peek(sheet.name(i))]
    free = [i for i in free if sheet.name(i) not in classes]
    headed = [i for name in ("split", "fold") for i in free if folded(sheet.name(i)) == name]
    return next(iter(mapped or headed), None)


def _split_numbers(sheet: Sheet, column: int) -> list[int | None]:
    """Return each row's split, counted from 1. A row of just `test` or `val` has none."""
    found: list[int | None] = []
    for line, cells in sheet.rows:
        match = re.fullmatch(r"(?:split|fold)?[\s_]*(\d{1,6})(\.0)?", cells[column].lower())
        if not match and side_named(cells[column]) not in ("test", "val"):
            name = sheet.name(column)
            raise ValueError(
                f"line {line} has the split {cells[column]!r}, not a number. Give"
                f" {map_option(cells[column] or name, IGNORE)} to leave out"
                f" {'such lines' if cells[column] else 'the column'}"
            )
        found.append(int(match[1]) if match else None)
    # A wrong guess here cannot pass, as each split's videos are checked.
    return [None if n is None else n + 1 for n in found] if 0 in found else found


def _with_lists_spread(sheet: Sheet, class_count: int) -> Sheet:
    """Return the sheet with a column for each score in cells such as `[0.1, 0.9]`."""
    for column in sheet.filled:
        if not _LIST.fullmatch(sheet.rows[0].cells[column]):
            continue
        matches = [_LIST.fullmatch(cell) for cell in sheet.column(column)]
        lists = [match[1].replace(",", " ").split() if match else [] for match in matches]
        if any(len(scores) != class_count for scores in lists):
            continue
        headings = [f"{sheet.name(column)}[{place}]" for place in range(class_count)]
        rows = [
            Row(line, [*cells[:column], "", *cells[column + 1 :], *scores])
            for (line, cells), scores in zip(sheet.rows, lists, strict=True)
        ]
        sheet = replace(sheet, header=[*sheet.header, *headings], rows=rows)
    return sheet


def _read_sheet(
    path: Path, videos: Path | None, class_count: int, true_label: TrueLabel, roles: Roles
) -> tuple[Sheet, list[str]]:
    """Return a file of any format as a sheet, with notes on how it was read."""
    if path.suffix.lower() in score_arrays.SUFFIXES:

        def is_name(text: str) -> bool:
            return true_label(text) is not None

        return score_arrays.array_sheet(path, videos, class_count, is_name, roles)
    if videos:
        raise InputError(f"--videos goes with an .npy or .npz file. {path} names its own videos.")
    outputs = videomae.output_files(path)
    if outputs:
        sheet, note = videomae.videomae_sheet(outputs, class_count)
        return sheet, [note]
    with csv_io.reading(path, "scores") as text:
        sheet = csv_io.read_sheet(
            text, lambda cell: folded(cell) in _VIDEO_HEADINGS or roles.peek(cell) == "video"
        )
    return _with_lists_spread(sheet, class_count), []


def default_name(path: Path) -> str:
    """Return what to call a file's scores: its stem, or for VideoMAE's `0.txt` its folder."""
    if path.is_dir():
        return path.resolve().name
    is_numbered_output = path.stem.isdecimal() and videomae.output_files(path)
    return path.resolve().parent.name if is_numbered_output else path.stem


def read_scores(
    path: Path,
    classes: Sequence[str],
    true_label: TrueLabel,
    mapping: Sequence[str] = (),
    videos: Path | None = None,
) -> tuple[list[Scored], list[str]]:
    """Return each video's probabilities, and notes on what was scored and what is unused.

    `mapping` holds each `--map NAME=ROLE`, and `videos` lists those of an array's rows.
    """
    roles = Roles(mapping, ROLES)
    with csv_io.wrap_errors(path, "scores"):
        sheet, format_notes = _read_sheet(path, videos, len(classes), true_label, roles)
        video = _video_column(sheet, true_label, roles)
        split = _split_column(sheet, classes, roles)
        splits: Sequence[int | None] = [None] * len(sheet.rows)
        if split is not None:
            ignored = {cell for cell in set(sheet.column(split)) if roles.among(cell, [IGNORE])}
            kept = [row for row in sheet.rows if row.cells[split] not in ignored]
            dropped = [row for row in sheet.rows if row.cells[split] in ignored]
            if not kept:
                raise ValueError("--map leaves out every line")
            sheet = Sheet(sheet.header, kept, [*sheet.spare, *dropped])
            splits = _split_numbers(sheet, split)
        free = [i for i in sheet.filled if i not in (video, split)]
        if len(set(map(sheet.name, free))) < len(free):
            csv_io.check_headings(sheet, free)
        labels = map(true_label, sheet.column(video))
        truth = np.array([-1 if label is None else label for label in labels])
        chooser = ScoreColumns(sheet, free, truth, ClassNames(classes, roles), roles)
        reading = chooser.choose()
    roles.check_used(map(sheet.name, sheet.filled))

    notes = [f"Scored: {reading.description}. Videos: the column {sheet.name(video)!r}."]
    if split is not None:
        notes[0] += f" Splits: the column {sheet.name(split)!r}."
    unused = [f"the true classes in {sheet.name(i)!r}" for i in chooser.truth_columns]
    others = [i for i in free if i not in {*reading.columns, *chooser.truth_columns}]
    if others:
        noun = "columns" if len(others) > 1 else "column"
        unused.append(f"the {noun} {abbreviate((repr(sheet.name(i)) for i in others), 10)}")
    if sheet.spare:
        unused.append(csv_io.lines_text(sheet.spare))
    if unused:
        notes.append(f"Unused: {'; '.join(unused)}.")
    rows = zip(sheet.rows, splits, reading.scores, strict=True)
    scored = [Scored(row.line, row.cells[video], k, scores) for row, k, scores in rows]
    return scored, [*format_notes, *notes]
