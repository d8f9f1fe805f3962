"""Reads what VideoMAE's test writes: `0.txt`, `1.txt` and so on, one for each GPU.

The first line is the accuracy of the last batch. Each other line is one view of a video:
`name [logits] label clip crop`. As in VideoMAE, a video's scores are its views' mean softmax.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from actbench._utils.arrays import Array
from actbench._utils.progress import pluralise
from actbench.errors import InputError, abbreviate
from actbench.readers import csv_io

_VIEW = re.compile(r"(.+?) +\[([^\[\]]*)\] +(-?\d+) +(\d+) +(\d+)")
_RANK_FILE = re.compile(r"\d+\.txt")
_START_BYTES = 1_000_000


@dataclass(frozen=True)
class _View:
    line: int
    video: tuple[str, str]  # its name and its true class
    position: tuple[int, int]  # its clip and its crop
    logits: Array


def _is_output(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_START_BYTES).decode("utf-8-sig", errors="replace")
    lines = [line.strip() for line in start.splitlines() if line.strip()]
    return any(map(_VIEW.fullmatch, lines[:2]))


def output_files(path: Path) -> list[Path]:
    """Return every GPU's file, given one of them or their folder. Other files give none."""
    if not path.is_dir() and not _is_output(path):
        return []
    if not path.is_dir() and not _RANK_FILE.fullmatch(path.name):
        return [path]
    folder = path if path.is_dir() else path.parent
    files = [each for each in folder.iterdir() if _RANK_FILE.fullmatch(each.name)]
    files = sorted(filter(_is_output, files), key=lambda each: int(each.stem))
    if not files:
        raise InputError(f"{path} is a folder with no 0.txt from VideoMAE. Name a file of scores.")
    return files


def _views(text: str, class_count: int) -> Iterator[_View]:
    lines = [(n, each.strip()) for n, each in enumerate(text.split("\n"), 1) if each.strip()]
    for line, content in lines:
        match = _VIEW.fullmatch(content)
        if not match and line == lines[0][0]:
            continue
        if not match:
            raise ValueError(
                f"line {line} is not `name [scores] label clip crop`. Is it cut short?"
            )
        try:
            logits = np.array(match[2].split(","), np.float64)
        except ValueError as error:
            raise ValueError(f"line {line} has a score that is not a number") from error
        if not np.isfinite(logits).all():
            raise ValueError(f"line {line} has a score that is not finite")
        if len(logits) != class_count:
            raise ValueError(f"line {line} has {len(logits):,} scores, for {class_count:,} classes")
        yield _View(line, (match[1], match[3]), (int(match[4]), int(match[5])), logits)


def videomae_sheet(files: list[Path], class_count: int) -> tuple[csv_io.Sheet, str]:
    """Return a row for each video, with its label and scores, and a sentence on what was read."""
    by_video: dict[tuple[str, str], dict[tuple[int, int], _View]] = defaultdict(dict)
    repeated = []
    for path in files:
        with csv_io.reading(path, "scores") as text:
            for view in _views(text, class_count):
                if by_video[view.video].setdefault(view.position, view) is not view:
                    repeated.append(f"{view.video[0]} on line {view.line} of {path}")
    # To give every GPU as many views, torch's sampler repeats fewer than there are GPUs.
    if len(repeated) >= len(files):
        raise InputError(
            f"{pluralise(len(repeated), 'view')} came twice, such as one of {repeated[0]}. Two"
            " videos"
            " may share a name, or files of several tests may be mixed. Keep those of one test."
        )
    count = max(map(len, by_video.values()))
    short = [name for (name, _), views in by_video.items() if len(views) < count]
    names = abbreviate(map(str, files))
    if short:
        raise InputError(
            f"In {names}, {abbreviate(short)} have fewer than the {count} views of the other"
            " videos."
            " Put the file of every GPU in that folder."
        )
    rows = []
    for video, views in by_video.items():
        scores = softmax([view.logits for view in views.values()], axis=1).mean(axis=0)
        line = next(iter(views.values())).line
        rows.append(csv_io.Row(line, [*video, *map(repr, scores.tolist())]))
    header = ["video", "label", *(f"scores[{place}]" for place in range(class_count))]
    note = f"Read {names} as VideoMAE's: the mean softmax of {pluralise(count, 'view')} a video."
    return csv_io.Sheet(header, rows, []), note
