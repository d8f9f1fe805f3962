"""Reads scores from NumPy's .npy and .npz files and a list of their videos, with no unpickling."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError, abbreviate
from actbench.readers import csv_io
from actbench.readers.csv_io import Row, Sheet
from actbench.readers.labels.plain_list import list_lines
from actbench.readers.roles import IGNORE, Roles, folded, map_option, words
from actbench.readers.scores.probabilities import to_probabilities

SUFFIXES = (".npy", ".npz")
MAX_VALUES = 100_000_000
_CLASS_WORDS = {"classes", "classnames", "categories", "labelnames", "targetnames"}
_SAVE_PLAIN = "Save plain arrays of numbers, and names as np.array(names, dtype=str)"


def _load(path: Path, roles: Roles) -> tuple[dict[str, Array], list[str]]:
    """Return a file's arrays by name, and the names of those that `--map` ignores."""
    if path.suffix.lower() == ".npy":
        # Mapped, so that a header which claims more than the file holds costs no memory.
        array = np.lib.format.open_memmap(path, mode="r")
        return {"prediction" if array.shape[1:] in ((), (1,)) else "scores": array}, []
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


def _texts(array: Array) -> list[str]:
    values = array.tolist()
    return [each.decode() if isinstance(each, bytes) else str(each) for each in values]


def _listed_videos(path: Path, is_name: Callable[[str], bool], roles: Roles) -> Sheet:
    """Return a list of videos, which may have a header, or a label on each line."""
    with csv_io.reading(path, "list of videos") as text:
        found = list_lines(text, is_name, roles)
        if found is None and any(mark in text for mark in ",;\t|"):
            return csv_io.read_sheet(text, lambda cell: folded(cell) == "video")
        if found is None:
            lines = enumerate(map(str.strip, text.split("\n")), 1)
            return Sheet(["video"], [Row(line, [name]) for line, name in lines if name], [])
        listed, titles = found
        rows = [Row(each.line, [each.video, "".join(each.cells[-1:])]) for each in listed]
        return Sheet(["video", "true label"], rows, titles)


def _class_names(arrays: dict[str, Array], class_count: int) -> str | None:
    """Return the name of the array that names the columns of scores, if there is one."""
    for name, array in arrays.items():
        if "".join(words(name)) in _CLASS_WORDS and array.shape == (class_count,):
            return name
    return None


def _mean_of_views(array: Array) -> Array:
    """Return (videos, views, classes) scores as each video's mean probabilities."""
    flat = np.asarray(array, np.float64).reshape(-1, array.shape[-1])
    probabilities, _ = to_probabilities(flat)
    return np.asarray(probabilities.reshape(array.shape).mean(axis=1, dtype=np.float64))


def _columns(name: str, array: Array, classes: list[str]) -> tuple[list[str], Array]:
    """Return the headings and the (videos, columns) cells that an array gives."""
    if array.ndim == 1 or array.shape[1:] == (1,):
        return [name], array.reshape(-1, 1)
    if array.ndim == 3:
        if not np.isfinite(array).all():
            raise ValueError(f"{name!r} has scores that are not finite")
        array = _mean_of_views(array)
    return [f"{name}[{each}]" for each in classes], array


def _shapes(arrays: dict[str, Array]) -> str:
    return (
        abbreviate((f"{name!r} {array.shape}" for name, array in arrays.items()), 6) or "no array"
    )


def array_sheet(
    path: Path, videos: Path | None, class_count: int, is_name: Callable[[str], bool], roles: Roles
) -> tuple[Sheet, list[str]]:
    """Return a row for each video, with a column for each array or class, and notes on them."""
    try:
        arrays, unused = _load(path, roles)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or holds pickled objects, which are never opened. {_SAVE_PLAIN}."
        ) from error
    if sum(array.size for array in arrays.values()) > MAX_VALUES:
        raise ValueError(f"it passes the limit of {MAX_VALUES:,} values")
    classes_name = _class_names(arrays, class_count)
    classes = _texts(arrays.pop(classes_name) if classes_name else np.arange(class_count))
    names = [a for a in arrays.values() if a.ndim == 1 and a.dtype.kind in "US" and len(a)]
    if videos:
        sheet = _listed_videos(videos, is_name, roles)
    elif names or any(roles.peek(name) == "video" for name in arrays):
        count = max(len(array) for array in names or arrays.values() if array.ndim)
        sheet = Sheet([], [Row(row, []) for row in range(1, count + 1)], [])
    else:
        raise ValueError("it does not name its videos. List them in its order, with --videos FILE")

    def fits(array: Array) -> bool:
        is_scores = array.ndim in (2, 3) and array.shape[-1] == class_count
        is_column = array.shape[1:] in ((), (1,))
        is_plain = array.dtype.kind in ("biufUS" if is_column else "biuf") and array.size > 0
        return array.shape[:1] == (len(sheet.rows),) and is_plain and (is_scores or is_column)

    used = {name: array for name, array in arrays.items() if fits(array)}
    misfits = {name: array for name, array in arrays.items() if name not in used}
    has_scores = any(array.ndim > 1 for array in used.values())
    if not used or (not has_scores and any(array.ndim > 1 for array in misfits.values())):
        raise ValueError(
            f"it has {_shapes(misfits)}, but {len(sheet.rows):,} videos are listed, and there are"
            f" {class_count:,} classes. Scores are (videos, classes) or (videos, views, classes)"
        )
    header = list(sheet.header)
    notes = []
    for name, array in used.items():
        headings, cells = _columns(name, array, classes)
        header += headings
        for row, values in zip(sheet.rows, cells, strict=True):
            row.cells.extend(_texts(values))
        if array.ndim == 3:
            notes.append(f"Views: the mean probabilities of {array.shape[1]:,} a video.")
    if unused or misfits:
        notes.append(f"Unused arrays: {abbreviate(map(repr, [*unused, *misfits]), 10)}.")
    return Sheet(header, sheet.rows, sheet.spare), notes
