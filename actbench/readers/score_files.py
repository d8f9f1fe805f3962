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
from typing import TypeAlias

import numpy as np
import pandas as pd

from actbench._utils.arrays import Array, float32_in_order, from_logits, softmax
from actbench._utils.progress import pluralise
from actbench.errors import InputError, abbreviate, option
from actbench.readers.plain_list import parse_list
from actbench.readers.roles import IGNORE, Headings, Roles, heading_key, map_option
from actbench.readers.table import (
    Line,
    Sheet,
    check_limit,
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
_LIST = re.compile(r"(?:tensor\(|array\()?\[+([^\[\]]+)\]+\)?")

_VIDEOMAE_LINE = re.compile(
    r"(?P<name>.+?) +\[(?P<logits>[^\[\]]*)\] +(?P<label>-?\d+) +(?P<clip>\d+) +(?P<crop>\d+)"
)
_VIDEOMAE_FILE = re.compile(r"\d+\.txt")
_START_BYTES = 1_000_000

_MIN_TOTAL = 0.9  # of a row of rounded probabilities
_MAX_TOTAL = 1.1
_CHUNK_VALUES = 2**17  # converted at a time, which bounds the temporary arrays

ScoreSource: TypeAlias = "Path | Array | pd.DataFrame"
VideoList: TypeAlias = Path | Sequence[str]


@dataclass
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

    def is_heading(cell: str) -> bool:
        return _VIDEO.is_heading(cell, roles)

    suffix = source.suffix.lower() if isinstance(source, Path) else ""
    if suffix in _PICKLE_SUFFIXES:
        raise ValueError(
            "it is a pickle, which is never opened because it can run code."
            " Save its contents with np.save, or as CSV"
        )
    if isinstance(source, np.ndarray) or suffix in (".npy", ".npz"):
        arrays = _load_arrays(source, roles)
        check_limit(sum(array.size for array in arrays.values()), MAX_VALUES, "values")
        if isinstance(videos, Path):
            listed = _read_videos(videos, is_video, is_heading, roles)
        else:
            count = _video_count(arrays, class_count, is_heading) if videos is None else len(videos)
            if not count:
                raise ValueError(
                    f"it does not name its videos. List them in its order, with {option('videos')}"
                )
            listed = Sheet(list(range(1, count + 1)), {"video": list(videos)} if videos else {})
        return _from_arrays(arrays, listed, class_count)
    if videos is not None:
        raise ValueError(f"it names its own videos, and {option('videos')} goes with an array")
    if isinstance(source, pd.DataFrame):
        return _from_sheet(parse_table(frame_text(source), is_heading), class_count, roles)
    if outputs := _videomae_files(source):
        return _from_videomae(outputs, class_count)
    return _from_sheet(read_table(source, is_heading, roles), class_count, roles)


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
    return re.findall(r'[^\s,"]+', match[1]) if match else []


# NumPy's arrays


def _load_arrays(source: Path | Array, roles: Roles) -> dict[str, Array]:
    """Return the arrays by name. One that the mapping ignores is not opened, and is empty."""
    name = ""
    try:
        if not isinstance(source, Path) or source.suffix.lower() == ".npy":
            # Mapped, so that a header which claims more than the file holds costs no memory.
            array = np.lib.format.open_memmap(source, "r") if isinstance(source, Path) else source
            return {"prediction" if _is_column(array) else "scores": array}
        arrays = {}
        with zipfile.ZipFile(source) as archive:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                if roles.take(name, IGNORE):
                    arrays[name] = np.empty(0)
                    continue
                if member.file_size > 8 * MAX_VALUES:
                    raise InputError(f"{source} passes the limit of {MAX_VALUES:,} values.")
                with archive.open(member) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays
    except InputError:
        raise
    except (ValueError, MemoryError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        remedy = f", or give {map_option(name, IGNORE)}" if name else ""
        raise ValueError(
            "it is damaged, or holds pickled objects, which are never opened. Save plain arrays of"
            f" numbers, and names as np.array(names, dtype=str){remedy}"
        ) from error


def _is_column(array: Array) -> bool:
    return array.ndim > 0 and array.shape[1:] in ((), (1,))


def _texts(array: Array) -> list[str]:
    values = array.ravel().tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _read_videos(
    path: Path, is_video: Callable[[str], bool], is_heading: Callable[[str], bool], roles: Roles
) -> Sheet:
    """Return a file's list of videos, which may have a header, or a label on each line."""
    with wrap_errors(path, "list of videos"):
        text = read_text(path, roles)
        rows, titles = parse_list(text, is_video, is_heading)
        if not rows and not re.search("[,;\t|]", text):
            raise ValueError("none of its lines names a video of the dataset")
        if not rows:
            return parse_table(text, is_heading)
    columns = {"video": [cells[0] for _, cells in rows]}
    if any(cells[1:] for _, cells in rows):
        columns["true label"] = [cells[-1] if cells[1:] else "" for _, cells in rows]
    return Sheet([row.number for row in rows], columns, titles)


def _names_classes(name: str, array: Array, class_count: int) -> bool:
    return heading_key(name) in _CLASS_ARRAYS and array.shape == (class_count,)


def _video_count(
    arrays: dict[str, Array], class_count: int, is_heading: Callable[[str], bool]
) -> int:
    """Return the length of the longest array that could name the videos."""
    lengths = [
        len(array)
        for name, array in arrays.items()
        if array.ndim == 1 and name != "prediction" and not _names_classes(name, array, class_count)
        if array.dtype.kind in "US" or is_heading(name)
    ]
    return max(lengths, default=0)


def _from_arrays(arrays: dict[str, Array], listed: Sheet, class_count: int) -> ScoreTable:
    """Return the listed videos, joined by position with each array that has a row for each."""
    row_count = len(listed.lines)
    table = ScoreTable(listed.frame, {}, skipped=listed.skipped)
    misfits = {}
    for name, array in arrays.items():
        has_rows = array.shape[:1] == (row_count,) and array.size > 0
        has_classes = array.ndim in (2, 3) and array.shape[-1] == class_count
        if not table.array_classes and _names_classes(name, array, class_count):
            table.array_classes = _texts(array)
        elif has_rows and has_classes and array.dtype.kind in "biuf":
            for row in np.flatnonzero(~np.isfinite(array).reshape(row_count, -1).all(axis=1)):
                raise ValueError(f"row {row + 1} of {name!r} has a score that is not finite")
            table.arrays[name] = array
            if array.ndim == 3:
                views, _ = to_probabilities(array.reshape(-1, class_count))
                table.arrays[name] = views.reshape(array.shape).mean(axis=1, dtype=np.float64)
                table.notes.append(f"Views: the mean probabilities of {array.shape[1]:,} a video.")
        elif has_rows and _is_column(array) and array.dtype.kind in "biufUS":
            table.cells[f"{name} (array)" if name in table.cells else name] = _texts(array)
        else:
            misfits[name] = array

    may_be_scores = any(array.ndim > 1 for array in misfits.values())
    if not table.arrays and (may_be_scores or len(misfits) == len(arrays)):
        shapes = abbreviate((f"{name!r} {array.shape}" for name, array in misfits.items()), 6)
        raise ValueError(
            f"it has {shapes or 'no array'}, but {row_count:,} videos are listed, and there are"
            f" {class_count:,} classes. Scores are numbers in the shape (videos, classes) or"
            " (videos, views, classes)"
        )
    if misfits:
        table.notes.append(f"Unused arrays: {abbreviate(map(repr, misfits), 10)}.")
    return table


# VideoMAE's test, which writes `0.txt`, `1.txt` and so on, one for each GPU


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
    # By a video's name and label, and then by a view's clip and crop.
    logits: dict[tuple[str, ...], dict[tuple[str, ...], Array]] = defaultdict(dict)
    lines: dict[tuple[str, ...], int] = {}
    repeated = []
    for path in files:
        with wrap_errors(path, "scores"):
            for line, match, scores in _videomae_views(read_text(path), class_count):
                video = match.group("name", "label")
                lines.setdefault(video, line)
                if logits[video].setdefault(match.group("clip", "crop"), scores) is not scores:
                    repeated.append(f"{match['name']} on line {line} of {path}")
    # To give every GPU as many views, torch's sampler repeats fewer than there are GPUs.
    if len(repeated) >= len(files):
        raise ValueError(
            f"{pluralise(len(repeated), 'view')} came twice, such as one of {repeated[0]}. Two"
            " videos may share a name, or files of several tests may be mixed. Keep those of one"
        )
    count = max(map(len, logits.values()))
    names = abbreviate(map(str, files))
    if short := [video[0] for video, views in logits.items() if len(views) < count]:
        raise ValueError(
            f"in {names}, {abbreviate(short)} have fewer than the {count} views of the other"
            " videos. Put the file of every GPU in that folder"
        )
    means = [softmax(np.stack(list(views.values()))).mean(axis=0) for views in logits.values()]
    cells = pd.DataFrame(list(logits), list(lines.values()), ["video", "label"], dtype=object)
    note = f"Read {names} as VideoMAE's: the mean softmax of {pluralise(count, 'view')} a video."
    return ScoreTable(cells, {"scores": np.stack(means)}, notes=[note])


def _videomae_views(text: str, class_count: int) -> Iterator[tuple[int, re.Match[str], Array]]:
    """Yield each view's line, its fields and its logits."""
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    for line, content in lines:
        match = _VIDEOMAE_LINE.fullmatch(content)
        if not match and line == lines[0][0]:
            continue  # the accuracy of the last batch
        if not match:
            raise ValueError(f"line {line} is not `name [scores] label clip crop`. It may be cut")
        try:
            logits = np.array(match["logits"].split(","), np.float64)
        except ValueError as error:
            raise ValueError(f"line {line} has a score that is not a number") from error
        if not np.isfinite(logits).all():
            raise ValueError(f"line {line} has a score that is not finite")
        if len(logits) != class_count:
            raise ValueError(f"line {line} has {len(logits):,} scores, for {class_count:,} classes")
        yield line, match, logits
