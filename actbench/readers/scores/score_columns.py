"""Decides which columns of an outside model's CSV hold its predictions.

A file often has the true classes too. They are recognised by comparing them with the dataset's,
and are never scored unless the user says so.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import abbreviate
from actbench.readers.csv_io import Row, Sheet
from actbench.readers.number_cells import is_number, numbers, whole_number
from actbench.readers.roles import CLASS, IGNORE, Roles, folded, map_option, map_options, words
from actbench.readers.scores.class_names import ClassNames, compact, number_in
from actbench.readers.scores.probabilities import to_probabilities

_PREDICTION_WORD = re.compile(r"y?pred(s|icted|ictions?)?(label|class)?|y?hat|guess|argmax|top")
_PREDICTION_HEADINGS = ("prediction", "predicted", "pred")
_STRICT_TRUTH_WORD = re.compile(r"labels?|y?true|truth|gt|gold|actual|targets?")
_TRUTH_WORD = re.compile(rf"{_STRICT_TRUTH_WORD.pattern}|class")
_CONFIDENCE_WORD = re.compile(r"conf(idence)?|prob(a|ability)?|score|unnamed|index|id|column")


@dataclass(frozen=True)
class Reading:
    """One way to score the file."""

    name: str  # what --map calls it: a heading, or one with * for the class
    columns: list[int]
    scores: Array  # (rows, classes)
    description: str

    @property
    def role(self) -> str:
        return "scores" if len(self.columns) > 1 else "prediction"


def _has_word(heading: str, word: re.Pattern[str]) -> bool:
    return any(map(word.fullmatch, words(heading)))


class ScoreColumns:
    """Chooses among a sheet's free columns, given each row's true label (-1 if it is unknown)."""

    def __init__(
        self, sheet: Sheet, free: Sequence[int], truth: Array, names: ClassNames, roles: Roles
    ) -> None:
        self._sheet = sheet
        self._free = [i for i in free if roles.among(sheet.name(i), [IGNORE]) is None]
        self._truth = truth
        self._names = names
        self._roles = roles
        self.truth_columns: list[int] = []

    def _families(self) -> dict[str, dict[str, int]]:
        """Return sets of columns such as `prob_*`, each by what stands for its `*`."""
        headings = {i: self._sheet.name(i) for i in self._free}
        named = {name: i for i, name in headings.items() if self._names.named(name) is not None}
        families: dict[str, dict[str, int]] = defaultdict(dict, {"*": named})
        first_class = compact(self._names.classes[0])
        spelling = re.compile(r"[\s_-]*".join(map(re.escape, first_class)))
        patterns = set()
        for heading in map(folded, headings.values()):
            for match in (*spelling.finditer(heading), *re.finditer(r"\d+", heading)):
                patterns.add((heading[: match.start()], heading[match.end() :]))
        for prefix, suffix in sorted(patterns):
            fitting = {
                folded(heading).removeprefix(prefix).removesuffix(suffix): i
                for i, heading in headings.items()
                if folded(heading).startswith(prefix) and folded(heading).endswith(suffix)
            }
            spelt = {part: i for part, i in fitting.items() if self._names.named(part) is not None}
            counted = {part: i for part, i in fitting.items() if part.isdecimal()}
            family = counted if len(counted) >= len(spelt) else spelt
            if len(family) > len(families[f"{prefix}*{suffix}"]):
                families[f"{prefix}*{suffix}"] = family
        return families

    def _is_complete(self, family: dict[str, int]) -> bool:
        """Return whether a set has a column of scores for each class, unlike `top1` to `top5`."""
        if len(family) != len(self._names.classes):
            return False
        rows = ([row.cells[i] for i in family.values()] for row in self._sheet.rows)
        if all(self._names.named(part) is not None and not part.isdecimal() for part in family):
            return True
        name = self._sheet.name(min(family.values()))
        is_ranking = _has_word(name, _PREDICTION_WORD) and all(
            len(set(cells)) == len(cells) and all(map(self._names.could_be, cells))
            for cells in rows
        )
        return not is_ranking or len(family) == 2

    def _family_reading(self, name: str, family: dict[str, int]) -> Reading:
        self._names.how = ""
        labels = self._names.labels(family)
        by_label = {labels[part]: column for part, column in family.items()}
        lacking = [each for label, each in enumerate(self._names.classes) if label not in by_label]
        if lacking:
            raise ValueError(f"it has no column for {abbreviate(lacking, 5)}")
        columns = [by_label[label] for label in range(len(by_label))]
        rows = [Row(line, [cells[i] for i in columns]) for line, cells in self._sheet.rows]
        scores, kind = to_probabilities(np.array(numbers(rows, self._names.classes)))
        text = f"the columns {abbreviate(map(self._sheet.name, columns))}, as {kind}"
        return Reading(name, columns, scores, self._with_numbering(text))

    def _with_numbering(self, text: str) -> str:
        return f"{text}, where {self._names.how}" if self._names.how else text

    def _column_reading(self, column: int) -> Reading:
        self._names.how = ""
        cells = self._sheet.column(column)
        labels = self._names.labels(set(cells))
        for row, cell in zip(self._sheet.rows, cells, strict=True):
            if labels[cell] is None:
                remedy = f". If it is one, give {map_option(cell, CLASS + 'NAME')}" if cell else ""
                known = abbreviate(self._names.classes, 10)
                raise ValueError(
                    f"line {row.line} has the class {cell!r}, not one of {known}{remedy}"
                )
        predicted = np.array([labels[cell] for cell in cells])
        if not self._names.how and not self._names.shown:
            self._check_not_counted(cells, predicted)
        scores = np.zeros((len(cells), len(self._names.classes)), np.float32)
        scores[np.arange(len(cells)), predicted] = 1
        name = self._sheet.name(column)
        return Reading(name, [column], scores, self._with_numbering(f"the column {name!r}"))

    def _check_not_counted(self, cells: Sequence[str], predicted: Array) -> None:
        """Ask if numbers that are classes' names would be far more often right as positions."""
        right = int((predicted == self._truth).sum())
        if not all(whole_number(cell) is not None for cell in cells):
            return
        if any(self._roles.peek(cell) for cell in set(cells)):
            return
        for numbering in self._names.numberings():
            counted = np.array([numbering.get(whole_number(cell) or 0, -2) for cell in cells])
            if counted.min() >= 0 and (counted == self._truth).sum() > 2 * right + 2:
                row = int(np.flatnonzero(counted != predicted)[0])
                classes = (self._names.classes[each[row]] for each in (counted, predicted))
                options = (map_option(cells[row], CLASS + name) for name in classes)
                raise ValueError(
                    "its predictions may be the classes' names or their positions."
                    f" Give {' or '.join(options)}"
                )

    def _holds_classes(self, column: int) -> bool:
        cells = self._sheet.column(column)
        known = {cell for cell in set(cells) if self._names.could_be(cell)}
        is_index = [whole_number(cell) for cell in cells] == list(range(len(cells)))
        if is_index and _has_word(self._sheet.name(column), _CONFIDENCE_WORD):
            return _has_word(self._sheet.name(column), _PREDICTION_WORD) or self._named_truth(
                column
            )
        return 2 * sum(cell in known for cell in cells) > len(cells)

    def _named_truth(self, column: int) -> bool:
        name = self._sheet.name(column)
        role = self._roles.peek(name)
        if role:
            return role == "label"
        return _has_word(name, _TRUTH_WORD) and not _has_word(name, _PREDICTION_WORD)

    def _pairs(self, column: int) -> set[tuple[str, int]]:
        pairs = zip(self._sheet.column(column), self._truth.tolist(), strict=True)
        return {(cell, label) for cell, label in pairs if label >= 0}

    def _equals_truth(self, column: int) -> bool:
        pairs = self._pairs(column)
        if all(self._names.named(cell) == label for cell, label in pairs):
            return True
        numbered = {(number_in(cell), label) for cell, label in pairs}
        return any(numbered <= each.items() for each in self._names.numberings())

    def _accept_truth(self, column: int) -> None:
        """Check a column of true classes. If they are numbers, they show the file's numbering."""
        name = self._sheet.name(column)
        self._roles.among(name, ["label"])
        self.truth_columns.append(column)
        numbered = {(number_in(cell), label) for cell, label in self._pairs(column)}
        shown = {number: label for number, label in numbered if number is not None}
        if len(shown) == len(set(shown.values())) == len(numbered):
            self._names.shown = shown
        elif not self._equals_truth(column):
            example = self._first_difference(column)
            raise ValueError(
                f"the column {name!r} differs from the dataset's true classes{example}."
                f" To score the predictions all the same, give {map_option(name, IGNORE)},"
                f" or to score that column, {map_option(name, 'prediction')}"
            )

    def _first_difference(self, column: int) -> str:
        for (line, cells), label in zip(self._sheet.rows, self._truth, strict=True):
            if label >= 0 and self._names.named(cells[column]) not in (None, label):
                return f": line {line} has {cells[column]}, not {self._names.classes[label]}"
        return ""

    def _lone_label(self, column: int) -> Reading:
        """Return a column such as `label` as the prediction, if nothing else could be."""
        name = self._sheet.name(column)
        others = [self._sheet.name(i) for i in self._free if i != column]
        others = [other for other in others if not _has_word(other, _CONFIDENCE_WORD)]
        if self._equals_truth(column):
            cause = f"the column {name!r} equals the true classes, and no other holds predictions"
        elif others or (self._named_truth(column) and folded(name) not in ("label", "class")):
            cause = f"it is not clear whether the column {name!r} holds predictions or true classes"
        else:
            return self._column_reading(column)
        raise ValueError(
            f"{cause}. If a model predicted them, give {map_option(name, 'prediction')}"
        )

    def _agreed(self, readings: Sequence[Reading]) -> Reading:
        """Return the first reading, if all predict the same classes."""
        best = [each.scores == each.scores.max(axis=1, keepdims=True) for each in readings]
        for other, its_best in zip(readings[1:], best[1:], strict=True):
            differing = np.flatnonzero(~(best[0] & its_best).any(axis=1))
            if differing.size:
                options = abbreviate((map_option(each.name, each.role) for each in readings), 6)
                raise ValueError(
                    f"{readings[0].name!r} and {other.name!r} predict different classes, first on"
                    f" line {self._sheet.rows[differing[0]].line}. Give one of {options}"
                )
        return readings[0]

    def _unheaded_prediction(self, singles: Sequence[int], holding: Sequence[int]) -> int:
        """Return the one column of classes that is not the truth."""
        differing = [i for i in holding if not self._equals_truth(i)]
        if len(differing) == 1 and not self._named_truth(differing[0]):
            return differing[0]
        options = [map_option(self._sheet.name(i), "prediction") for i in holding or singles]
        remedy = f"Give one of {abbreviate(options, 6)}" if options else "Add one"
        raise ValueError(f"no column is named prediction, nor is there one a class. {remedy}")

    def choose(self) -> Reading:
        """Return the reading to score, or raise ValueError to ask which it is."""
        name_of = self._sheet.name
        families = self._families()
        complete = {name: each for name, each in families.items() if self._is_complete(each)}
        in_families = {column for family in complete.values() for column in family.values()}
        singles = [i for i in self._free if i not in in_families]
        holding = [i for i in singles if self._holds_classes(i)]

        chosen = [i for i in singles if self._roles.among(name_of(i), ["prediction"])]
        sets = [name for name in complete if self._roles.among(name, ["scores"])]
        if not chosen and not sets:
            unmapped = [i for i in holding if not self._roles.peek(name_of(i))]
            chosen = [i for i in unmapped if _has_word(name_of(i), _PREDICTION_WORD)]
            sets = [name for name in complete if not self._is_one_hot_truth(name, complete[name])]
        if not chosen and not sets:
            self._refuse_partial(families, holding)
            # Reading such a column names the cells that are no classes.
            chosen = [i for i in singles if folded(name_of(i)) in _PREDICTION_HEADINGS]
        if not chosen and not sets:
            if len(holding) == 1:
                return self._lone_label(holding[0])
            chosen = [self._unheaded_prediction(singles, holding)]
        for column in holding:
            if column not in chosen and self._named_truth(column):
                self._accept_truth(column)
        readings = [self._family_reading(name, complete[name]) for name in sets]
        return self._agreed([*readings, *map(self._column_reading, chosen)])

    def _is_one_hot_truth(self, name: str, family: dict[str, int]) -> bool:
        """Return whether a set such as `label_*` holds nothing but 0 and 1."""
        cells = (row.cells[i] for row in self._sheet.rows for i in family.values())
        is_named = _has_word(name, _STRICT_TRUTH_WORD) and not _has_word(name, _PREDICTION_WORD)
        return is_named and all(whole_number(cell) in (0, 1) for cell in cells)

    def _refuse_partial(self, families: dict[str, dict[str, int]], holding: Sequence[int]) -> None:
        """Raise if the file has scores for some classes only, or for more than there are."""
        for family in sorted(families.values(), key=len, reverse=True):
            scored = [i for i in family.values() if is_number(self._sheet.rows[0].cells[i])]
            found = {self._names.named(part) for part in family}
            is_ranking = set(scored) <= set(holding) and None in found
            if len(scored) < 2 or is_ranking:
                continue
            classes = self._names.classes
            lacking = [name for label, name in enumerate(classes) if label not in found]
            if lacking and None not in found:
                raise ValueError(
                    f"it has no column for {abbreviate(lacking, 5)}. Add one, or if it has another"
                    f" heading, give {map_option('HEADING', CLASS + lacking[0])}"
                )
            headings = [self._sheet.name(i) for i in family.values()]
            remedy = "Give one for each"
            if len(family) > len(classes):
                remedy = f"Leave out the others, as with {map_options(headings[-1:], IGNORE)}"
            raise ValueError(
                f"it has {len(family):,} columns such as {headings[0]!r},"
                f" for {len(classes):,} classes. {remedy}"
            )
