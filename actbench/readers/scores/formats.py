"""Opens an outside model's scores: a table, NumPy's arrays, or the output of VideoMAE's test.

Each gives a `ScoreTable`, in which an array of scores stays an array. Nothing is ever unpickled.
"""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from actbench._utils.arrays import Array, float32_in_order, from_logits, softmax
from actbench._utils.progress import pluralise
from actbench.errors import InputError, abbreviate, option
from actbench.readers.labels.plain_list import list_lines
from actbench.readers.roles import IGNORE, Headings, Roles, heading_key, map_option
from actbench.readers.table import (
    Line,
    Sheet,
    checked_numbers,
    frame_text,
    parse_table,
    read_table,
    read_text,
    wrap_errors,
)

MAX_VALUES = 100_000_000
# In order of preference. The last is a first column with no heading, as pandas writes its index.
VIDEO_HEADINGS = (
    *("video", "videos", "video_id", "video_ids", "video_name", "video_names", "video_path"),
    *("path", "paths", "file", "files", "filename", "filenames", "file_path", "frame_dir"),
    *("clip", "clip_id", "name", "names", "id", "ids", "column1"),
)

_VIDEO = Headings({"video": VIDEO_HEADINGS})
_CLASS_ARRAYS = {"classes", "classnames", "categories", "labelnames", "targetnames"}
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth")
_SAVE_PLAIN = "Save plain arrays of numbers, and names as np.array(names, dtype=str)"
_LIST = re.compile(r"(?:tensor\(|array\()?\[+([^\[\]]+)\]+\)?")

_VIDEOMAE_LINE = re.compile(r"(.+?) +\[([^\[\]]*)\] +(-?\d+) +(\d+) +(\d+)")
_VIDEOMAE_FILE = re.compile(r"\d+\.txt")
_START_BYTES = 1_000_000

_MIN_TOTAL = 0.9  # of a row of rounded probabilities
_MAX_TOTAL = 1.1
_CHUNK_VALUES = 2**17  # converted at a time, which bounds the temporary arrays

ScoreSource: TypeAlias = "Path | Array | pd.DataFrame"
VideoList: TypeAlias = Path | Sequence[str]


@dataclass(frozen=True)
class ScoreTable:
    """A row for each video.

    Attributes:
        cells: Strings, indexed by line. An array's rows are counted from 1.
        arrays: Scores (rows, classes), by name.
        array_classes: What the file calls the columns of those arrays, if it names them.
        skipped: Titles and other lines that are not rows.
        notes: How the file was read.
    """

    cells: pd.DataFrame
    arrays: dict[str, Array]
    array_classes: Sequence[str] = ()
    skipped: list[Line] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def rows(self, mask: Array) -> "ScoreTable":
        """Return the rows of a mask. The others count as skipped."""
        dropped = self.cells[~mask]
        lines = map(Line, dropped.index, dropped.to_numpy().tolist())
        return ScoreTable(
            cells=self.cells[mask],
            arrays={name: array[mask] for name, array in self.arrays.items()},
            array_classes=self.array_classes,
            skipped=[*self.skipped, *lines],
            notes=self.notes,
        )


def open_scores(
    source: ScoreSource,
    videos: VideoList | None,
    class_count: int,
    is_video: Callable[[str], bool],
    roles: Roles,
) -> ScoreTable:
    """Return scores of any format as a table, or raise a ValueError with the cause.

    Args:
        videos: The videos of an array's rows, or a file that lists them.
        is_video: Whether a text names one of the dataset's videos.
    """
    suffix = source.suffix.lower() if isinstance(source, Path) else ""
    if suffix in _PICKLE_SUFFIXES:
        raise ValueError(
            "it is a pickle, which is never opened because it can run code."
            " Save its contents with np.save, or as CSV"
        )
    if isinstance(source, np.ndarray) or suffix in (".npy", ".npz"):
        arrays, ignored = _load_arrays(source, roles)
        listed = None if videos is None else _listed_videos(videos, is_video, roles)
        return _from_arrays(arrays, ignored, listed, class_count, roles)
    if videos is not None:
        raise ValueError(f"it names its own videos, and {option('videos')} goes with an array")
    if isinstance(source, pd.DataFrame):
        sheet = parse_table(frame_text(source), lambda cell: _VIDEO.is_heading(cell, roles))
    elif outputs := _videomae_files(source):
        return _from_videomae(outputs, class_count)
    else:
        sheet = read_table(source, lambda cell: _VIDEO.is_heading(cell, roles), roles)
    return _from_sheet(sheet, class_count, roles)


def default_name(path: Path) -> str:
    """Return what to call a file's scores: its stem, or for VideoMAE's `0.txt` its folder."""
    if path.is_dir():
        return path.resolve().name
    is_numbered_output = path.stem.isdecimal() and _videomae_files(path)
    return path.resolve().parent.name if is_numbered_output else path.stem


def to_probabilities(scores: Array) -> tuple[Array, str]:
    """Return float32 (rows, classes) probabilities in the scores' order, and what those were."""
    probabilities = np.empty(scores.shape, np.float32)
    step = max(_CHUNK_VALUES // scores.shape[1], 1)
    with np.errstate(over="ignore"):
        kind = _kind_of(scores)
        for start in range(0, len(scores), step):
            chunk = np.ascontiguousarray(scores[start : start + step], np.float64)
            if kind == "logits":
                probabilities[start : start + step] = from_logits(chunk)
            else:
                shares = chunk / chunk.sum(axis=1, keepdims=True)
                probabilities[start : start + step] = float32_in_order(shares, chunk)
    return probabilities, kind


def _kind_of(scores: Array) -> str:
    totals = scores.sum(axis=1, dtype=np.float64)
    if scores.min() < 0 or totals.min() <= 0:
        return "logits"
    for unit in (1, 100):
        if _MIN_TOTAL * unit < totals.min() and totals.max() < _MAX_TOTAL * unit:
            return "probabilities"
    return "scores from 0 to 1" if scores.max() <= 1 else "logits"


# Tables


def _from_sheet(sheet: Sheet, class_count: int, roles: Roles) -> ScoreTable:
    """Return a table in which each column of cells such as `[0.1, 0.9]` is an array."""
    arrays = {}
    for name, cells in sheet.columns.items():
        if len(_list_items(cells[0])) != class_count or roles.peek(name) == IGNORE:
            continue
        lists = list(map(_list_items, cells))
        for line, items in zip(sheet.lines, lists, strict=True):
            if len(items) != class_count:
                raise ValueError(
                    f"line {line} has {len(items):,} scores in {name!r},"
                    f" for {class_count:,} classes"
                )
        spread = pd.DataFrame(lists, sheet.lines, [name] * class_count, dtype=object)
        arrays[name] = checked_numbers(spread)
    filled = [name for name, cells in sheet.columns.items() if any(cells) and name not in arrays]
    return ScoreTable(sheet.frame[filled], arrays, skipped=sheet.skipped)


def _list_items(cell: str) -> list[str]:
    match = _LIST.fullmatch(cell)
    return match[1].replace(",", " ").split() if match else []


# NumPy's arrays


def _load_arrays(source: Path | Array, roles: Roles) -> tuple[dict[str, Array], list[str]]:
    """Return the arrays by name, and the names of those that the mapping ignores."""
    try:
        if isinstance(source, Path) and source.suffix.lower() == ".npz":
            return _load_npz(source, roles)
        # Mapped, so that a header which claims more than the file holds costs no memory.
        array = np.lib.format.open_memmap(source, mode="r") if isinstance(source, Path) else source
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{source} is damaged, or holds pickled objects, which are never opened. {_SAVE_PLAIN}."
        ) from error
    return {"prediction" if _is_column(array) else "scores": array}, []


def _load_npz(path: Path, roles: Roles) -> tuple[dict[str, Array], list[str]]:
    arrays = {}
    ignored = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if roles.among(name, [IGNORE]):
                ignored.append(name)
                continue
            if member.file_size > 8 * MAX_VALUES:
                raise InputError(f"In {path}, {name!r} passes the limit of {MAX_VALUES:,} values.")
            try:
                with archive.open(member) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
            except (ValueError, MemoryError) as error:
                raise InputError(
                    f"In {path}, {name!r} is damaged or holds pickled objects, which are never"
                    f" opened. {_SAVE_PLAIN}, or give {map_option(name, IGNORE)}."
                ) from error
    return arrays, ignored


def _is_column(array: Array) -> bool:
    return array.ndim > 0 and array.shape[1:] in ((), (1,))


def _texts(array: Array) -> list[str]:
    values = array.ravel().tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _listed_videos(videos: VideoList, is_video: Callable[[str], bool], roles: Roles) -> Sheet:
    """Return a list of videos. A file may have a header, or a label on each line."""
    if not isinstance(videos, Path):
        return Sheet(list(range(1, len(videos) + 1)), {"video": list(videos)})
    with wrap_errors(videos, "list of videos"):
        text = read_text(videos, roles)
        if found := list_lines(text, is_video, roles):
            listed, titles = found
            columns = {"video": [item.video for item in listed]}
            if any(item.cells for item in listed):
                columns["true label"] = ["".join(item.cells[-1:]) for item in listed]
            return Sheet([item.line for item in listed], columns, titles)
        if any(separator in text for separator in ",;\t|"):
            return parse_table(text, lambda cell: _VIDEO.is_heading(cell, roles))
    names = {line: name.strip() for line, name in enumerate(text.split("\n"), 1) if name.strip()}
    return Sheet(list(names), {"video": list(names.values())})


def _from_arrays(
    arrays: dict[str, Array],
    ignored: list[str],
    listed: Sheet | None,
    class_count: int,
    roles: Roles,
) -> ScoreTable:
    """Return the listed videos, joined by position with each array that has a row for each."""
    if sum(array.size for array in arrays.values()) > MAX_VALUES:
        raise ValueError(f"it passes the limit of {MAX_VALUES:,} values")
    classes = _pop_class_names(arrays, class_count)
    listed = listed or Sheet(list(range(1, _video_count(arrays, roles) + 1)), {})
    row_count = len(listed.lines)

    columns = dict(listed.columns)
    scores = {}
    misfits = {}
    notes = []
    for name, array in arrays.items():
        has_rows = array.shape[:1] == (row_count,) and array.size > 0
        has_classes = array.ndim in (2, 3) and array.shape[-1] == class_count
        if has_rows and has_classes and array.dtype.kind in "biuf":
            _check_finite(name, array)
            scores[name] = array if array.ndim == 2 else _mean_of_views(array)
            if array.ndim == 3:
                notes.append(f"Views: the mean probabilities of {array.shape[1]:,} a video.")
        elif has_rows and _is_column(array) and array.dtype.kind in "biufUS":
            columns[f"{name} (array)" if name in columns else name] = _texts(array)
        else:
            misfits[name] = array

    may_be_scores = any(array.ndim > 1 for array in misfits.values())
    if not scores and (may_be_scores or len(misfits) == len(arrays)):
        shapes = abbreviate((f"{name!r} {array.shape}" for name, array in misfits.items()), 6)
        raise ValueError(
            f"it has {shapes or 'no array'}, but {row_count:,} videos are listed, and there are"
            f" {class_count:,} classes. Scores are numbers in the shape (videos, classes) or"
            " (videos, views, classes)"
        )
    if ignored or misfits:
        notes.append(f"Unused arrays: {abbreviate(map(repr, [*ignored, *misfits]), 10)}.")
    return ScoreTable(Sheet(listed.lines, columns).frame, scores, classes, listed.skipped, notes)


def _pop_class_names(arrays: dict[str, Array], class_count: int) -> list[str]:
    """Take out the array that names the columns of scores, if there is one."""
    for name, array in arrays.items():
        if heading_key(name) in _CLASS_ARRAYS and array.shape == (class_count,):
            return _texts(arrays.pop(name))
    return []


def _video_count(arrays: dict[str, Array], roles: Roles) -> int:
    """Return the length of the longest array that could name the videos."""
    lengths = [
        len(array)
        for name, array in arrays.items()
        if array.ndim == 1 and name != "prediction"
        if array.dtype.kind in "US" or _VIDEO.is_heading(name, roles)
    ]
    if not any(lengths):
        raise ValueError(
            f"it does not name its videos. List them in its order, with {option('videos')}"
        )
    return max(lengths)


def _check_finite(name: str, scores: Array) -> None:
    is_finite = np.isfinite(scores).reshape(len(scores), -1).all(axis=1)
    if not is_finite.all():
        raise ValueError(f"row {is_finite.argmin() + 1} of {name!r} has a score that is not finite")


def _mean_of_views(scores: Array) -> Array:
    """Return (videos, views, classes) scores as each video's mean probabilities."""
    probabilities, _ = to_probabilities(scores.reshape(-1, scores.shape[-1]))
    return np.asarray(probabilities.reshape(scores.shape).mean(axis=1, dtype=np.float64))


# VideoMAE's test, which writes `0.txt`, `1.txt` and so on, one for each GPU


class _View(NamedTuple):
    """A line `name [logits] label clip crop`."""

    line: int
    video: tuple[str, str]  # its name and its true class
    position: tuple[int, int]  # its clip and its crop
    logits: Array


def _videomae_files(path: Path) -> list[Path]:
    """Return every GPU's file, given one of them or their folder. Other files give none."""
    if not path.is_dir() and not _is_videomae_output(path):
        return []
    if not path.is_dir() and not _VIDEOMAE_FILE.fullmatch(path.name):
        return [path]
    folder = path if path.is_dir() else path.parent
    numbered = [file for file in folder.iterdir() if _VIDEOMAE_FILE.fullmatch(file.name)]
    files = sorted(filter(_is_videomae_output, numbered), key=lambda file: int(file.stem))
    if not files:
        raise InputError(f"{path} is a folder with no 0.txt from VideoMAE. Name a file of scores.")
    return files


def _is_videomae_output(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        start = file.read(_START_BYTES).decode("utf-8-sig", errors="replace")
    lines = [line.strip() for line in start.splitlines() if line.strip()]
    return any(map(_VIDEOMAE_LINE.fullmatch, lines[:2]))


def _from_videomae(files: list[Path], class_count: int) -> ScoreTable:
    """Return each video's label and, as in VideoMAE, the mean softmax of its views."""
    by_video: dict[tuple[str, str], dict[tuple[int, int], _View]] = defaultdict(dict)
    repeated = []
    for path in files:
        with wrap_errors(path, "scores"):
            for view in _videomae_views(read_text(path), class_count):
                if by_video[view.video].setdefault(view.position, view) is not view:
                    repeated.append(f"{view.video[0]} on line {view.line} of {path}")
    # To give every GPU as many views, torch's sampler repeats fewer than there are GPUs.
    if len(repeated) >= len(files):
        raise InputError(
            f"{pluralise(len(repeated), 'view')} came twice, such as one of {repeated[0]}."
            " Two videos may share a name, or files of several tests may be mixed."
            " Keep those of one test."
        )
    count = max(map(len, by_video.values()))
    short = [name for (name, _), views in by_video.items() if len(views) < count]
    names = abbreviate(map(str, files))
    if short:
        raise InputError(
            f"In {names}, {abbreviate(short)} have fewer than the {count} views of the other"
            " videos. Put the file of every GPU in that folder."
        )
    lines = []
    scores = []
    for views in by_video.values():
        lines.append(next(iter(views.values())).line)
        scores.append(softmax(np.stack([view.logits for view in views.values()])).mean(axis=0))
    cells = pd.DataFrame(list(by_video), lines, ["video", "label"], dtype=object)
    note = f"Read {names} as VideoMAE's: the mean softmax of {pluralise(count, 'view')} a video."
    return ScoreTable(cells, {"scores": np.stack(scores)}, notes=[note])


def _videomae_views(text: str, class_count: int) -> Iterator[_View]:
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    for line, content in lines:
        match = _VIDEOMAE_LINE.fullmatch(content)
        if not match and line == lines[0][0]:
            continue  # the accuracy of the last batch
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
