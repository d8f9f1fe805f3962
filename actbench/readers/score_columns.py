"""Says which columns of an outside model's table name its videos and hold its predictions.

The headings below and the user's mapping decide. A column of true classes is only checked, and
shows how the file numbers the classes. How often a column is right never counts.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from actbench._utils.arrays import Array
from actbench._utils.progress import pluralise
from actbench.errors import abbreviate
from actbench.readers.classes import ClassIndex, Numbering, class_key, natural_order
from actbench.readers.files import VideoIndex
from actbench.readers.roles import (
    CLASS,
    IGNORE,
    Headings,
    Roles,
    columns_with,
    folded,
    heading_key,
    map_option,
    only_column,
    question,
    side_named,
    spellings,
    unused_note,
    words,
)
from actbench.readers.score_files import (
    VIDEO_HEADINGS,
    ScoreSource,
    ScoreTable,
    VideoList,
    open_scores,
    to_probabilities,
)
from actbench.readers.table import (
    Line,
    are_whole,
    checked_numbers,
    describe_lines,
    to_numbers,
    whole_number,
    wrap_errors,
)

ROLES = ("video", "prediction", "scores", "label", "split", IGNORE, CLASS)
NO_SPLIT = -1

_ENDINGS = "s label labels class id idx index name"
_BY_ROLE = {
    "video": VIDEO_HEADINGS,
    "split": ("split", "fold"),
    "prediction": spellings("prediction predicted pred y_pred y_hat top1 argmax guess", _ENDINGS),
    "label": spellings(
        "label class target true y_true truth ground_truth gt gold actual", _ENDINGS
    ),
}
_HEADINGS = Headings(_BY_ROLE)
# Columns such as `top1` to `top5`, or one-hot `true_*`, hold classes and not their scores.
_WORD_FOR_CLASSES = re.compile(
    r"top|rank|guess|pred(s|icted|ictions?)?|labels?|y?true|truth|gt|gold|actual|targets?"
)
_SPLIT = re.compile(r"(?:split|fold)?[\s_]*(\d{1,6})(\.0)?", re.IGNORECASE)
_WRAPPED_NUMBER = re.compile(r"LABEL_(\d+)|tensor\((\d+)\b.*\)")


@dataclass(frozen=True)
class Predictions:
    """What an outside model says of each video.

    Attributes:
        source: What to call the file or array in a message.
        rows: Each row's `line`, the id of its `video`, and its `split` or else `NO_SPLIT`.
        probabilities: float32 (rows, classes), in the dataset's order of classes.
        notes: What was scored, and what is unused.
    """

    source: str
    rows: pd.DataFrame
    probabilities: Array
    notes: list[str]


def read_scores(
    source: ScoreSource,
    classes: Sequence[str],
    labels: Mapping[str, int | None],
    mapping: Sequence[str] = (),
    videos: VideoList | None = None,
) -> Predictions:
    """Return the predictions in a file, an array or a DataFrame.

    Args:
        labels: The true class of every video that may be named, by id. None if it has none.
        mapping: Entries such as `y=prediction`.
        videos: The videos of an array's rows, or a file that lists them.
    """
    roles = Roles(mapping, ROLES)
    find_video = _video_finder(labels)
    index = _ModelClasses(classes, roles)
    in_memory = "the array" if isinstance(source, np.ndarray) else "the DataFrame"
    where = str(source) if isinstance(source, Path) else in_memory
    with wrap_errors(where, "scores"):
        table = open_scores(source, videos, len(classes), lambda n: bool(find_video(n)), roles)
        sets = _column_sets(table.cells.columns, index, roles)
        whole = [*table.arrays, *(name for name in sets if len(sets[name]) == len(classes))]
        scored = [name for name in whole if not _holds_classes(table, name, sets, roles)]
        # A class may be called `fold` or `clip`, so the columns of scores are taken out first.
        in_sets = {column for name in scored for column in sets.get(name, ())}
        headings = [name for name in table.cells.columns if name not in in_sets]
        assigned = _HEADINGS.assign(headings, roles)

        video = _preferred_column("video", assigned, roles)
        if video is None:
            offered = [] if any(map(find_video, headings)) else headings
            cause = "no header row names a column of videos"
            raise question(cause, [{name: "video"} for name in offered], "Add one, headed video")
        split = _preferred_column("split", assigned, roles)
        splits = _split_numbers(table, split, roles) if split else NO_SPLIT
        ids = _video_ids(table.cells[video], find_video)

        candidates = dict.fromkeys(scored, "scores")
        candidates |= dict.fromkeys(columns_with("prediction", assigned), "prediction")
        mapped = {name: role for name, role in candidates.items() if roles.take(name, role)}
        if not candidates:
            others = [name for name in headings if name not in (video, split)]
            raise _no_predictions(whole, max(sets.values(), key=len), others, index)
        truths = columns_with("label", assigned)
        for column in truths:
            index.check_truth(table.cells[column], [labels[video_id] for video_id in ids])
        name, probabilities, description = _agreed(mapped or candidates, table, sets, index)
    roles.check_used([*table.cells.columns, *table.arrays])

    understood = f"Scored: {description}. Videos: the column {video!r}."
    if split:
        understood += f" Splits: the column {split!r}."
    used = {video, split, name, *sets.get(name, ()), *truths}
    unused = [f"the true classes in {column!r}" for column in truths]
    if others := [repr(other) for other in (*table.cells, *table.arrays) if other not in used]:
        unused.append(f"the {'columns' if others[1:] else 'column'} {abbreviate(others, 10)}")
    notes = [*table.notes, understood, *unused_note(unused + describe_lines(table.skipped))]
    rows = pd.DataFrame({"line": table.cells.index, "video": ids, "split": splits})
    return Predictions(where, rows, probabilities, notes)


# Videos and splits


def _video_finder(ids: Collection[str]) -> Callable[[str], list[str]]:
    """Return a function that gives the ids which fit a name. VideoMAE cuts one at its first dot."""
    whole = VideoIndex((video_id, video_id) for video_id in ids)
    cut = VideoIndex((video_id.rpartition("/")[2].partition(".")[0], video_id) for video_id in ids)
    return lambda name: whole.find(name) or cut.at(name)


def _video_ids(names: pd.Series, find_video: Callable[[str], list[str]]) -> list[str]:
    """Return each row's video, or raise unless every name fits exactly one."""
    ids = []
    unknown = []
    for line, name in names.items():
        fitting = find_video(name)
        if len(fitting) > 1:
            raise ValueError(f"on line {line}, {name} fits {abbreviate(sorted(fitting))}")
        if not fitting:
            unknown.append(f"{name!r} (line {line})")
        ids += fitting
    if unknown:
        remedy = f". If another column names them, give {map_option('COLUMN', 'video')}"
        raise ValueError(
            f"the column {names.name!r} has {pluralise(len(unknown), 'video')} unknown to the"
            f" dataset: {abbreviate(unknown, 10)}{'' if ids else remedy}"
        )
    return ids


def _preferred_column(role: str, assigned: Mapping[str, str], roles: Roles) -> str | None:
    """Return the column that is mapped to a role, or else has the first of its headings."""
    columns = columns_with(role, assigned)
    if any(map(roles.peek, columns)):
        return only_column(role, assigned)
    order = list(map(heading_key, _BY_ROLE[role]))
    return min(columns, key=lambda column: order.index(heading_key(column)), default=None)


def _split_numbers(table: ScoreTable, column: str, roles: Roles) -> Array:
    """Drop the ignored rows, and return each other's split from 1. Just `test` or `val` is none."""
    ignored = [cell for cell in table.cells[column].unique() if roles.take(cell, IGNORE)]
    is_kept = ~table.cells[column].isin(ignored).to_numpy()
    if not is_kept.any():
        raise ValueError(f"{map_option(ignored[0], IGNORE)} leaves out every line")
    if ignored:
        table.skipped += [Line(line, cells) for line, *cells in table.cells[~is_kept].itertuples()]
        table.cells = table.cells[is_kept]
        table.arrays = {name: array[is_kept] for name, array in table.arrays.items()}
    cells = table.cells[column]
    numbers = {}
    for line, cell in cells.drop_duplicates().items():
        match = _SPLIT.fullmatch(cell)
        if not match and side_named(cell) not in ("test", "val"):
            raise ValueError(
                f"line {line} has the split {cell!r}, not a number. Give"
                f" {map_option(cell or cells.name, IGNORE)} to leave out"
                f" {'such lines' if cell else 'the column'}"
            )
        numbers[cell] = int(match[1]) if match else NO_SPLIT
    splits = cells.map(numbers).to_numpy(int)
    # A file that has a split 0 counts from there. Each split's videos are checked later.
    return np.where(splits == NO_SPLIT, NO_SPLIT, splits + (0 in splits))


# Classes


def _number_in(name: str) -> int | None:
    """Return the number in `3`, `3.0`, `tensor(3)` or Hugging Face's `LABEL_3`."""
    match = _WRAPPED_NUMBER.fullmatch(name)
    return whole_number(match[1] or match[2] if match else name)


class _ModelClasses(ClassIndex):
    """Gives the dataset's label for what a model calls a class."""

    def __init__(self, classes: Sequence[str], roles: Roles) -> None:
        super().__init__(classes, roles)
        self._shown: Numbering = {}  # by a column of true classes
        self._numberings = [dict(enumerate(range(len(classes)), start)) for start in (0, 1)]
        numbers = {whole_number(name): label for label, name in enumerate(classes)}
        if None not in numbers:
            # Classes that are numbers may be meant by name, or by place in either order.
            ordered = [classes.index(name) for name in natural_order(classes)]
            self._numberings += [dict(enumerate(ordered, start)) for start in (0, 1)]
        self._numberings.append({n: label for n, label in numbers.items() if n is not None})

    def check_truth(self, cells: pd.Series, labels: Sequence[int | None]) -> None:
        """Raise if a column contradicts the true classes. Its numbers show the file's numbering."""
        rows = pd.DataFrame({"cell": cells.to_numpy(), "label": labels}, cells.index).dropna()
        shown: Numbering = {}
        for line, cell, label in rows.astype({"label": int}).drop_duplicates().itertuples():
            number = _number_in(cell)
            if number is None or number < 0:
                agrees = self.named(cell) in (None, label)
            else:
                is_new = number not in shown and label not in shown.values()
                agrees = is_new or shown.get(number) == label
                shown[number] = label
            if not agrees:
                raise question(
                    f"the column {cells.name!r} differs from the dataset's true classes:"
                    f" line {line} has {cell}, for a video of {self.classes[label]}",
                    {
                        "to score the predictions all the same": {cells.name: IGNORE},
                        "to score that column": {cells.name: "prediction"},
                    },
                )
        self._shown = shown or self._shown

    def labels(self, names: Collection[str]) -> tuple[dict[str, int | None], str]:
        """Return each name's label or None, and if all are numbers, words on how they count."""
        numbers = {name: number for name in names if (number := _number_in(name)) is not None}
        if len(numbers) < len(names):
            return {name: self.named(name) for name in names}, ""
        distinct = set(numbers.values())
        # The true classes may count from 0, and the columns of scores from 1.
        is_usual = any(self._shown.items() <= usual.items() for usual in self._numberings)
        is_shifted = len(distinct) == len(self.classes) and self._shown.keys() - distinct
        known = {} if is_usual and is_shifted else dict(self._shown)
        for name, number in numbers.items():
            if (label := self.mapped(name)) is not None:
                known[number] = label
        numbering = self.resolve(distinct, self._numberings, known)
        labels: dict[str, int | None] = {name: numbering[numbers[name]] for name in names}
        return labels, f", where {self.describe(numbering)}"


# Scores and predictions

_ColumnSets = dict[str, dict[str, str]]  # by a pattern such as `prob_*`, each heading's `*`


def _column_sets(headings: Sequence[str], classes: ClassIndex, roles: Roles) -> _ColumnSets:
    """Return the sets of headings that differ only in a class's name or in a number."""
    headings = [name for name in headings if roles.peek(name) not in (*_BY_ROLE, IGNORE)]
    first_class = re.compile(r"[\s_-]*".join(map(re.escape, class_key(classes.classes[0]))))
    spelt = {heading: folded(heading) for heading in headings}
    affixes = {("", "")}
    for spelling in spelt.values():
        for match in (*first_class.finditer(spelling), *re.finditer(r"\d+", spelling)):
            affixes.add((spelling[: match.start()], spelling[match.end() :]))
    sets = {}
    for prefix, suffix in sorted(affixes):
        parts = {
            heading: spelling.removeprefix(prefix).removesuffix(suffix)
            for heading, spelling in spelt.items()
            if spelling.startswith(prefix) and spelling.endswith(suffix)
        }
        if not prefix and not suffix:
            parts = {heading: heading for heading in parts}  # classes may differ only in case
        numbered = {name: part for name, part in parts.items() if part.isdecimal()}
        named = {name: part for name, part in parts.items() if classes.named(part) is not None}
        sets[f"{prefix}*{suffix}"] = max(numbered, named, key=len)
    return sets


def _holds_classes(table: ScoreTable, name: str, sets: _ColumnSets, roles: Roles) -> bool:
    """Return whether an array or a set of columns is headed as classes, and has no fractions."""
    if roles.peek(name) == "scores" or not any(map(_WORD_FOR_CLASSES.fullmatch, words(name))):
        return False
    cells = table.arrays[name] if name in table.arrays else to_numbers(table.cells[[*sets[name]]])
    return are_whole(cells)


def _no_predictions(
    whole: Sequence[str], largest: dict[str, str], others: Sequence[str], classes: ClassIndex
) -> ValueError:
    """Return the error for a table with no column of predictions, and no set that holds scores.

    Args:
        whole: The arrays and sets that have a column for each class.
        largest: The set that has most columns.
    """
    class_count = len(classes.classes)
    if whole or len(largest) < 2:
        cause = "no column is headed prediction, nor is there one with each class's scores"
        answers = [{name: "scores"} for name in whole] + [{name: "prediction"} for name in others]
        return question(cause, answers, otherwise="Add one")

    found = set(map(classes.named, largest.values()))
    lacking = [name for label, name in enumerate(classes.classes) if label not in found]
    if lacking and None not in found:
        return ValueError(
            f"it has no column for {abbreviate(lacking, 5)}. Add one, or if it has another"
            f" heading, give {map_option('HEADING', CLASS + lacking[0])}"
        )
    first, *_, last = largest
    remedy = f"Give one for each, or if it holds the predictions, {map_option(first, 'prediction')}"
    if len(largest) > class_count:
        remedy = f"Leave out the others, as with {map_option(last, IGNORE)}"
    return ValueError(
        f"it has {len(largest):,} columns such as {first!r}, for {class_count:,} classes. {remedy}"
    )


def _agreed(
    candidates: Mapping[str, str], table: ScoreTable, sets: _ColumnSets, index: _ModelClasses
) -> tuple[str, Array, str]:
    """Return the first candidate, its probabilities and its description, or ask if any differs.

    Args:
        candidates: The role of each array, set of columns and column that could be scored.
    """

    def read(name: str) -> tuple[Array, str]:
        if candidates[name] == "scores":
            return _from_scores(table, name, sets, index)
        return _from_predictions(table.cells[name], index)

    def is_highest(scores: Array) -> Array:
        return np.asarray(scores == scores.max(axis=1, keepdims=True))

    first, *others = candidates
    probabilities, description = read(first)
    for other in others:
        agrees = (is_highest(probabilities) & is_highest(read(other)[0])).any(axis=1)
        if not agrees.all():
            raise question(
                f"{first!r} and {other!r} predict different classes, first on line"
                f" {table.cells.index[agrees.argmin()]}",
                [{name: role} for name, role in candidates.items()],
            )
    return first, probabilities, description


def _from_scores(
    table: ScoreTable, name: str, sets: _ColumnSets, index: _ModelClasses
) -> tuple[Array, str]:
    """Return the probabilities of an array or of a set of columns, and their description."""
    classes = index.classes
    if name in table.arrays:
        scores = table.arrays[name]
        parts = list(table.array_classes or map(str, range(len(classes))))
        source = f"the array {name!r}"
    else:
        scores = checked_numbers(table.cells[list(sets[name])])
        parts = list(sets[name].values())
        source = f"the columns {abbreviate(sets[name])}"
    labels, numbering = index.labels(set(parts))
    places = {labels[part]: place for place, part in enumerate(parts)}
    if lacking := [classes[label] for label in range(len(classes)) if label not in places]:
        raise ValueError(f"it has no column for {abbreviate(lacking, 5)}")
    probabilities, kind = to_probabilities(scores)
    in_order = probabilities.take([places[label] for label in range(len(classes))], axis=1)
    return in_order, f"{source}, as {kind}{numbering}"


def _from_predictions(cells: pd.Series, index: _ModelClasses) -> tuple[Array, str]:
    """Return a probability of 1 for each row's predicted class, and a description."""
    distinct = cells.drop_duplicates()
    labels, numbering = index.labels(distinct.tolist())
    unknown = distinct[[labels[cell] is None for cell in distinct]]
    # Among numbers, the fault is the cell that is none.
    for line, cell in sorted(unknown.items(), key=lambda item: _number_in(item[1]) is not None):
        remedy = f". If it is one, give {map_option(cell, CLASS + 'NAME')}" if cell else ""
        known = abbreviate(index.classes, 10)
        raise ValueError(f"line {line} has the class {cell!r}, not one of {known}{remedy}")
    one_hot = np.zeros((len(cells), len(index.classes)), np.float32)
    one_hot[np.arange(len(cells)), cells.map(labels).to_numpy(int)] = 1
    return one_hot, f"the column {cells.name!r}{numbering}"
