"""Says which columns of an outside model's table name its videos and hold its predictions.

The headings below and the user's mapping decide. A column of true classes is only checked, and
shows how the file numbers the classes. How often a column is right never counts.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from actbench._utils.arrays import Array
from actbench._utils.progress import pluralise
from actbench.errors import abbreviate
from actbench.readers.classes import ClassIndex, Numbering, class_key, natural_order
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
    words,
)
from actbench.readers.scores.formats import (
    VIDEO_HEADINGS,
    ScoreSource,
    ScoreTable,
    VideoList,
    open_scores,
    to_probabilities,
)
from actbench.readers.table import (
    checked_numbers,
    describe_lines,
    to_numbers,
    whole_number,
    wrap_errors,
)
from actbench.readers.video_index import VideoIndex

ROLES = ("video", "prediction", "scores", "label", "split", IGNORE, CLASS)
NO_SPLIT = -1

_PREDICTION_STEMS = (
    "prediction",
    "predicted",
    "pred",
    "y_pred",
    "y_hat",
    "top1",
    "argmax",
    "guess",
)
_LABEL_STEMS = (
    *("label", "class", "target", "true", "y_true"),
    *("truth", "ground_truth", "gt", "gold", "actual"),
)
_ENDINGS = ("", "s", "label", "labels", "class", "id", "idx", "index", "name")
_BY_ROLE = {
    "video": VIDEO_HEADINGS,
    "split": ("split", "fold"),
    "prediction": tuple(map("".join, product(_PREDICTION_STEMS, _ENDINGS))),
    "label": tuple(map("".join, product(_LABEL_STEMS, _ENDINGS))),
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


@dataclass(frozen=True)
class _Candidate:
    """One way to score the table."""

    name: str  # what a mapping calls it: a heading, a pattern such as `prob_*`, or an array
    role: str
    probabilities: Array
    description: str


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
    finder = _VideoFinder(labels)
    class_names = _ClassNames(classes, roles)
    in_memory = "the array" if isinstance(source, np.ndarray) else "the DataFrame"
    where = str(source) if isinstance(source, Path) else in_memory
    with wrap_errors(where, "scores"):
        table = open_scores(source, videos, len(classes), finder.is_known, roles)
        headings = list(table.cells.columns)
        sets = _column_sets(headings, class_names.index, roles)
        scored_sets = _sets_of_scores(table, sets, len(classes), roles)
        # A class may be called `fold` or `clip`, so the columns of scores are taken out first.
        in_sets = {column for name in scored_sets for column in sets.get(name, ())}
        assigned = _HEADINGS.assign([name for name in headings if name not in in_sets], roles)

        video = _preferred_column("video", assigned, roles)
        if video is None:
            raise _no_video_column([name for name in headings if name not in in_sets], finder)
        split = _preferred_column("split", assigned, roles)
        if split:
            table = _without_ignored_splits(table, split, roles)
        splits = _split_numbers(table.cells[split]) if split else NO_SPLIT
        ids = finder.ids(table.cells[video])

        set_names, columns = _chosen_names(scored_sets, assigned, roles)
        if not set_names and not columns:
            others = [name for name in headings if name not in (video, split)]
            raise _no_predictions(table, sets, others, class_names.index)
        truths = columns_with("label", assigned)
        for column in truths:
            class_names.check_truth(table.cells[column], [labels[video_id] for video_id in ids])
        candidates = [_from_scores(table, name, sets, class_names) for name in set_names]
        candidates += [_from_predictions(table.cells[name], class_names) for name in columns]
        _check_agreement(candidates, table.cells.index)
    roles.check_used([*headings, *table.arrays])

    scored = candidates[0]
    understood = f"Scored: {scored.description}. Videos: the column {video!r}."
    if split:
        understood += f" Splits: the column {split!r}."
    used = {video, split, scored.name, *sets.get(scored.name, ())}
    notes = [*table.notes, understood, *_unused_note(table, used, truths)]
    rows = pd.DataFrame({"line": table.cells.index, "video": ids, "split": splits})
    return Predictions(where, rows, scored.probabilities, notes)


def _unused_note(table: ScoreTable, used: Collection[str | None], truths: list[str]) -> list[str]:
    unused = [f"the true classes in {name!r}" for name in truths]
    names = [*table.cells.columns, *table.arrays]
    others = [name for name in names if name not in used and name not in truths]
    if others:
        noun = "columns" if len(others) > 1 else "column"
        unused.append(f"the {noun} {abbreviate(map(repr, others), 10)}")
    if table.skipped:
        unused.append(describe_lines(table.skipped))
    return [f"Unused: {'; '.join(unused)}."] if unused else []


# Videos and splits


class _VideoFinder:
    """Finds the dataset's videos by the names in a file."""

    def __init__(self, ids: Collection[str]) -> None:
        self._whole = VideoIndex((video_id, video_id) for video_id in ids)
        # VideoMAE cuts a name at its first dot.
        self._cut = VideoIndex(
            (video_id.rpartition("/")[2].partition(".")[0], video_id) for video_id in ids
        )

    def _find(self, name: str) -> list[str]:
        return self._whole.find(name) or self._cut.at(name)

    def is_known(self, name: str) -> bool:
        return bool(self._find(name))

    def ids(self, names: pd.Series) -> list[str]:
        """Return each row's video, or raise unless every name fits exactly one."""
        ids = []
        unknown = []
        for line, name in names.items():
            fitting = self._find(name)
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


def _no_video_column(headings: Sequence[str], finder: _VideoFinder) -> ValueError:
    if not headings or any(map(finder.is_known, headings)):
        return ValueError(
            "no header row names a column of videos. Add one such as video,prediction"
        )
    return question("no column is headed video", [{heading: "video"} for heading in headings])


def _without_ignored_splits(table: ScoreTable, column: str, roles: Roles) -> ScoreTable:
    cells = table.cells[column]
    ignored = [cell for cell in cells.unique() if roles.among(cell, [IGNORE])]
    is_kept = ~cells.isin(ignored).to_numpy()
    if not is_kept.any():
        raise ValueError(f"{map_option(ignored[0], IGNORE)} leaves out every line")
    return table.rows(is_kept) if ignored else table


def _split_numbers(cells: pd.Series) -> Array:
    """Return each row's split, counted from 1. A row of just `test` or `val` has none."""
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


class _ClassNames:
    """Gives the dataset's label for what the file calls a class."""

    def __init__(self, classes: Sequence[str], roles: Roles) -> None:
        self.index = ClassIndex(classes, roles)
        self._shown: Numbering = {}  # by a column of true classes
        self._numberings = self.index.numberings()
        numbers = {whole_number(name): label for label, name in enumerate(classes)}
        if None not in numbers:
            # Classes that are numbers may be meant by name, or by place in either order.
            ordered = [classes.index(name) for name in natural_order(classes)]
            self._numberings += [dict(enumerate(ordered, start)) for start in (0, 1)]
        self._numberings.append({n: label for n, label in numbers.items() if n is not None})

    def check_truth(self, cells: pd.Series, labels: Sequence[int | None]) -> None:
        """Raise if a column contradicts the true classes. Its numbers show the file's numbering."""
        rows = pd.DataFrame({"cell": cells.to_numpy(), "label": labels}, cells.index)
        shown: Numbering = {}
        for line, cell, label in (
            rows.dropna().astype({"label": int}).drop_duplicates().itertuples()
        ):
            number = _number_in(cell)
            if number is None or number < 0:
                agrees = self.index.named(cell) in (None, label)
            else:
                is_new = number not in shown and label not in shown.values()
                agrees = is_new or shown.get(number) == label
                shown[number] = label
            if not agrees:
                raise question(
                    f"the column {cells.name!r} differs from the dataset's true classes:"
                    f" line {line} has {cell}, for a video of {self.index.classes[label]}",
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
            return {name: self.index.named(name) for name in names}, ""
        distinct = set(numbers.values())
        # The true classes may count from 0, and the columns of scores from 1.
        is_usual = any(self._shown.items() <= usual.items() for usual in self._numberings)
        is_shifted = len(distinct) == len(self.index.classes) and self._shown.keys() - distinct
        known = {} if is_usual and is_shifted else dict(self._shown)
        for name, number in numbers.items():
            if (label := self.index.mapped(name)) is not None:
                known[number] = label
        numbering = self.index.resolve(distinct, known, self._numberings)
        labels: dict[str, int | None] = {name: numbering[numbers[name]] for name in names}
        return labels, f", where {self.index.describe(numbering)}"


# Scores and predictions

_ColumnSets = dict[str, dict[str, str]]  # by a pattern such as `prob_*`, each heading's `*`


def _column_sets(headings: Sequence[str], classes: ClassIndex, roles: Roles) -> _ColumnSets:
    """Return the sets of headings that differ only in a class's name or in a number."""
    headings = [name for name in headings if roles.peek(name) not in (*_BY_ROLE, IGNORE)]
    first_class = re.compile(r"[\s_-]*".join(map(re.escape, class_key(classes.classes[0]))))
    spellings = {heading: folded(heading) for heading in headings}
    affixes = {("", "")}
    for spelling in spellings.values():
        for match in (*first_class.finditer(spelling), *re.finditer(r"\d+", spelling)):
            affixes.add((spelling[: match.start()], spelling[match.end() :]))
    sets = {}
    for prefix, suffix in sorted(affixes):
        parts = {
            heading: spelling.removeprefix(prefix).removesuffix(suffix)
            for heading, spelling in spellings.items()
            if spelling.startswith(prefix) and spelling.endswith(suffix)
        }
        if not prefix and not suffix:
            parts = {heading: heading for heading in parts}  # classes may differ only in case
        numbered = {name: part for name, part in parts.items() if part.isdecimal()}
        named = {name: part for name, part in parts.items() if classes.named(part) is not None}
        sets[f"{prefix}*{suffix}"] = max(numbered, named, key=len)
    return sets


def _sets_of_scores(
    table: ScoreTable, sets: _ColumnSets, class_count: int, roles: Roles
) -> list[str]:
    """Return the names of the arrays, and of the sets with a column a class, that hold scores."""

    def holds_classes(name: str) -> bool:
        if roles.peek(name) == "scores" or not any(map(_WORD_FOR_CLASSES.fullmatch, words(name))):
            return False
        if name in table.arrays:
            return not np.any(table.arrays[name] % 1)
        return not np.any(np.nan_to_num(to_numbers(table.cells[list(sets[name])]), posinf=0) % 1)

    complete = [name for name, columns in sets.items() if len(columns) == class_count]
    return [name for name in (*table.arrays, *complete) if not holds_classes(name)]


def _chosen_names(
    scored_sets: list[str], assigned: Mapping[str, str], roles: Roles
) -> tuple[list[str], list[str]]:
    """Return the sets of scores and the columns of predictions: those mapped, or else all."""
    columns = columns_with("prediction", assigned)
    mapped_sets = [name for name in scored_sets if roles.among(name, ["scores"])]
    mapped_columns = [name for name in columns if roles.peek(name) == "prediction"]
    if mapped_sets or mapped_columns:
        return mapped_sets, mapped_columns
    return scored_sets, columns


def _no_predictions(
    table: ScoreTable, sets: _ColumnSets, others: Sequence[str], classes: ClassIndex
) -> ValueError:
    """Return the error for a table with no column of predictions, and no whole set of scores."""
    class_count = len(classes.classes)
    whole = [*table.arrays, *(name for name in sets if len(sets[name]) == class_count)]
    largest = max(sets.values(), key=len)
    if whole or len(largest) < 2:
        cause = "no column is headed prediction, nor is there one with each class's scores"
        answers = [{name: "scores"} for name in whole] + [{name: "prediction"} for name in others]
        return question(cause, answers) if answers else ValueError(f"{cause}. Add one")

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


def _from_scores(
    table: ScoreTable, name: str, sets: _ColumnSets, class_names: _ClassNames
) -> _Candidate:
    """Return the probabilities of an array, or of a set of columns."""
    classes = class_names.index.classes
    if name in table.arrays:
        scores = table.arrays[name]
        parts = list(table.array_classes or map(str, range(len(classes))))
        source = f"the array {name!r}"
    else:
        scores = checked_numbers(table.cells[list(sets[name])])
        parts = list(sets[name].values())
        source = f"the columns {abbreviate(sets[name])}"
    labels, numbering = class_names.labels(set(parts))
    places = {labels[part]: place for place, part in enumerate(parts)}
    lacking = [class_name for label, class_name in enumerate(classes) if label not in places]
    if lacking:
        raise ValueError(f"it has no column for {abbreviate(lacking, 5)}")
    probabilities, kind = to_probabilities(scores)
    in_order = probabilities.take([places[label] for label in range(len(classes))], axis=1)
    return _Candidate(name, "scores", in_order, f"{source}, as {kind}{numbering}")


def _from_predictions(cells: pd.Series, class_names: _ClassNames) -> _Candidate:
    """Return a probability of 1 for each row's predicted class."""
    classes = class_names.index.classes
    distinct = cells.drop_duplicates()
    labels, numbering = class_names.labels(distinct.tolist())
    unknown = distinct[[labels[cell] is None for cell in distinct]]
    # Among numbers, the fault is the cell that is none.
    for line, cell in sorted(unknown.items(), key=lambda item: _number_in(item[1]) is not None):
        remedy = f". If it is one, give {map_option(cell, CLASS + 'NAME')}" if cell else ""
        raise ValueError(
            f"line {line} has the class {cell!r}, not one of {abbreviate(classes, 10)}{remedy}"
        )
    one_hot = np.zeros((len(cells), len(classes)), np.float32)
    one_hot[np.arange(len(cells)), cells.map(labels).to_numpy(int)] = 1
    return _Candidate(cells.name, "prediction", one_hot, f"the column {cells.name!r}{numbering}")


def _check_agreement(candidates: Sequence[_Candidate], lines: pd.Index) -> None:
    """Ask which is meant, unless all predict the same classes."""

    def is_highest(candidate: _Candidate) -> Array:
        scores = candidate.probabilities
        return np.asarray(scores == scores.max(axis=1, keepdims=True))

    first, *others = candidates
    for other in others:
        agrees = (is_highest(first) & is_highest(other)).any(axis=1)
        if not agrees.all():
            raise question(
                f"{first.name!r} and {other.name!r} predict different classes, first on line"
                f" {lines[agrees.argmin()]}",
                [{candidate.name: candidate.role} for candidate in candidates],
            )
