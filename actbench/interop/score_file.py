"""An outside model's CSV: for each video, a predicted class or a score for every class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from actbench._utils import csv_io
from actbench._utils.arrays import Array
from actbench.errors import some

_VIDEO_COLUMNS = ("video", "video_id", "id")
_GUESS_COLUMNS = ("prediction", "predicted", "pred", "label")
_MIN_TOTAL, _MAX_TOTAL = 0.9, 1.1  # of rounded probabilities

Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Scored:
    line: int
    video: str
    split: int | None
    probabilities: Array


def _probabilities(scores: Array) -> Array:
    """Scores of any other kind are taken as logits, which keeps their order."""
    totals = scores.sum(axis=1, keepdims=True)
    for unit in (1, 100):
        if (
            scores.min() >= 0
            and _MIN_TOTAL < totals.min() / unit <= totals.max() / unit < _MAX_TOTAL
        ):
            return np.asarray(scores / totals)
    return np.asarray(softmax(scores, axis=1))


def _place(name: str, names: Sequence[str]) -> int | None:
    """Of the one that is spelt so or, failing that, differs only in case."""
    found = [i for i, each in enumerate(names) if each == name]
    found = found or [i for i, each in enumerate(names) if each.casefold() == name.casefold()]
    if len(found) > 1:
        raise ValueError(f"{name!r} fits two columns or classes")
    return found[0] if found else None


def _guessed(cells: Sequence[tuple[int, str]], classes: Sequence[str]) -> list[int]:
    places = {guess: _place(guess, classes) for guess in {guess for _, guess in cells}}
    if None in places.values() and all(re.fullmatch(r"\d{1,9}", guess) for guess in places):
        numbers = set(map(int, places))
        starts = [start for start in (0, 1) if numbers <= set(range(start, len(classes) + start))]
        if len(starts) != 1:
            raise ValueError(
                f"its classes are numbers from {min(numbers)} to {max(numbers)}, which does not"
                f" show whether the {len(classes)} classes count from 0 or 1. Give their names"
            )
        places = {guess: int(guess) - starts[0] for guess in places}
    for line, guess in cells:
        if places[guess] is None:
            raise ValueError(f"line {line} has the class {guess!r}, not one of {some(classes, 10)}")
    return [places[guess] or 0 for _, guess in cells]


def _scores(header: list[str], rows: Rows, classes: Sequence[str], taken: set[int | None]) -> Array:
    free = ["" if place in taken else name for place, name in enumerate(header)]
    columns = [_place(name, free) for name in classes]
    numbered = [name for name in free if name.isdecimal()]
    if None in columns and len(numbered) == len(classes):
        by_label = dict(
            zip(_guessed([(1, name) for name in numbered], classes), numbered, strict=True)
        )
        columns = [
            free.index(by_label[label]) if label in by_label else None
            for label in range(len(classes))
        ]
    if len(found := [place for place in columns if place is not None]) == len(classes):
        cells = [(line, [cells[place] for place in found]) for line, cells in rows]
        return _probabilities(np.array(csv_io.numbers(cells, classes)))
    guess = next(
        (place for name in _GUESS_COLUMNS if (place := _place(name, free)) is not None), None
    )
    if found or guess is None:
        lacking = some(
            (name for name, place in zip(classes, columns, strict=True) if place is None), 5
        )
        raise ValueError(
            f"it has no column for {lacking}. Give one for each class, or one named prediction"
        )
    scores = np.zeros((len(rows), len(classes)))
    scores[range(len(rows)), _guessed([(line, cells[guess]) for line, cells in rows], classes)] = 1
    return scores


def _split(line: int, cell: str) -> int | None:
    if cell.lower() == "test":
        return None
    if not (match := re.fullmatch(r"(?:split\s*)?(\d{1,6})", cell.lower())):
        raise ValueError(f"line {line} has the split {cell!r}, not a number")
    return int(match[1])


def read_scores(path: Path, classes: Sequence[str]) -> list[Scored]:
    with csv_io.reading(path, "scores") as text:
        header, lines = csv_io.find_header(
            text,
            lambda cells: len(cells) > 1 and not set(cells).isdisjoint(_VIDEO_COLUMNS),
            "the column video, beside prediction or the classes",
        )
        if not (rows := list(lines)):
            raise ValueError("it lists no videos")
        video = next(
            place for name in _VIDEO_COLUMNS if (place := _place(name, header)) is not None
        )
        split = None if "split" in classes else _place("split", header)
        return [
            Scored(
                line, cells[video], None if split is None else _split(line, cells[split]), scores
            )
            for (line, cells), scores in zip(
                rows, _scores(header, rows, classes, {video, split}), strict=True
            )
        ]
