"""Finds a dataset's classes by the names and numbers that an outside model gives them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from actbench.errors import abbreviate
from actbench.readers.classes import natural_order
from actbench.readers.number_cells import whole_number
from actbench.readers.roles import CLASS, Roles, folded, map_option

Numbering = dict[int, int]  # from the file's number for a class to the dataset's


def compact(name: str) -> str:
    """Return a name without what `Golf Swing`, `golf_swing` and `GolfSwing` differ in."""
    number = whole_number(name)
    return re.sub(r"[\s_-]", "", folded(name)) if number is None else str(number)


def number_in(name: str) -> int | None:
    """Return the number in `3`, `3.0`, `tensor(3)` or Hugging Face's `LABEL_3`."""
    match = re.fullmatch(r"LABEL_(\d+)|tensor\((\d+)\b.*\)", name)
    return whole_number(match[1] or match[2] if match else name)


class ClassNames:
    """Gives the dataset's label for what a file calls a class."""

    def __init__(self, classes: Sequence[str], roles: Roles) -> None:
        self.classes = classes
        self.shown: Numbering = {}  # what the file's column of true classes shows
        self.how = ""  # how numbers were last read, for the user
        self._roles = roles
        self._exact = {name: label for label, name in enumerate(classes)}
        self._loose = defaultdict(list)
        for label, name in enumerate(classes):
            self._loose[compact(name)].append(label)

    def _spelt(self, name: str) -> int | None:
        near = self._loose.get(compact(name), [])
        return self._exact.get(name, near[0] if len(near) == 1 else None)

    def _mapped(self, name: str) -> int | None:
        role = self._roles.peek(name) or ""
        if not role.startswith(CLASS):
            return None
        self._roles.of(name)
        label = self._spelt(role.removeprefix(CLASS))
        if label is None:
            raise ValueError(
                f"{map_option(name, role)} names none of {abbreviate(self.classes, 10)}"
            )
        return label

    def named(self, name: str) -> int | None:
        """Return the label of the class that is mapped or spelt so, if there is one."""
        label = self._mapped(name)
        return self._spelt(name) if label is None else label

    def could_be(self, name: str) -> bool:
        """Return whether a name or a number could stand for a class."""
        number = number_in(name)
        in_range = number is not None and 0 <= number <= len(self.classes)
        return in_range or self.named(name) is not None

    def numberings(self) -> list[Numbering]:
        """Return the usual ways to number the classes, from 0 or from 1.

        Numbers that were sorted as text, in a dataset of an earlier release, have two orders.
        """
        orders = [list(self.classes)]
        if all(whole_number(name) is not None for name in self.classes):
            orders.append(natural_order(self.classes))
        return [
            {start + place: self._exact[name] for place, name in enumerate(order)}
            for order in orders
            for start in (0, 1)
        ]

    def _by_number(self, numbers: Mapping[str, int]) -> dict[str, int]:
        mapped = {number: self._mapped(str(number)) for number in numbers.values()}
        known = {number: label for number, label in mapped.items() if label is not None}
        is_usual = any(self.shown.items() <= each.items() for each in self.numberings())
        # The true classes may count from 0, and the columns of scores from 1.
        is_shifted = len(mapped) == len(self.classes) and bool(self.shown.keys() - mapped.keys())
        if not (is_usual and is_shifted):
            known = self.shown | known
        usual = [each for each in self.numberings() if known.items() <= each.items()]
        readings = []
        for numbering in [*usual, known]:
            reading = {name: numbering.get(number, -1) for name, number in numbers.items()}
            if -1 not in reading.values() and reading not in readings:
                readings.append(reading)
        if len(readings) == 1:
            first = sorted(numbers, key=numbers.__getitem__)[:3]
            pairs = (f"{numbers[name]} is {self.classes[readings[0][name]]}" for name in first)
            self.how = ", ".join(pairs)
            return readings[0]
        span = f"its classes are numbers from {min(numbers.values())} to {max(numbers.values())}"
        if not readings:
            raise ValueError(
                f"{span}, which do not fit the {len(self.classes)} classes. Give their names,"
                f" or for each an option such as {map_option('0', CLASS + self.classes[0])}"
            )
        name = max(numbers, key=lambda name: len({reading[name] for reading in readings}))
        labels = dict.fromkeys(reading[name] for reading in readings)
        options = (map_option(str(numbers[name]), CLASS + self.classes[each]) for each in labels)
        raise ValueError(
            f"{span}, which does not show whether the {len(self.classes)} classes count from 0 or"
            f" 1, or in what order. Give {' or '.join(options)}"
        )

    def labels(self, names: Collection[str]) -> dict[str, int | None]:
        """Return each name's label. If all are numbers that name no classes, they count them."""
        by_name = {name: self.named(name) for name in names}
        numbers = {name: number_in(name) for name in names}
        counted = {name: number for name, number in numbers.items() if number is not None}
        if len(counted) < len(numbers):
            return by_name
        spelt = all(label is not None and label == self._spelt(n) for n, label in by_name.items())
        if spelt and all(self._spelt(str(n)) == label for n, label in self.shown.items()):
            return by_name
        return dict(self._by_number(counted))
