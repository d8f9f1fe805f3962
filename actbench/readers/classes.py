"""Finds classes by the names and numbers that a user's file gives them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from actbench.errors import abbreviate
from actbench.readers.roles import CLASS, Roles, folded, map_option, question
from actbench.readers.table import whole_number

Numbering = dict[int, int]  # from a file's number for a class to its position among the classes


def natural_order(names: Iterable[str]) -> list[str]:
    """Return names sorted as numbers if all are whole numbers, and otherwise as text."""
    names = sorted(names)
    if any(whole_number(name) is None for name in names):
        return names
    return sorted(names, key=lambda name: whole_number(name) or 0)


def class_key(name: str) -> str:
    """Return a name without what `Golf Swing`, `golf_swing` and `GolfSwing` differ in."""
    number = whole_number(name)
    return re.sub(r"[\s_-]", "", folded(name)) if number is None else str(number)


class ClassIndex:
    """Gives a class's position in `classes`, by its name, by the user's mapping, or by a number."""

    def __init__(self, classes: Sequence[str], roles: Roles) -> None:
        self.classes = classes
        self._roles = roles
        self._exact = {name: position for position, name in enumerate(classes)}
        self._loose = defaultdict(list)
        for position, name in enumerate(classes):
            self._loose[class_key(name)].append(position)

    def spelt(self, name: str) -> int | None:
        """Return the class that has this name, or else the only one that nearly has it."""
        near = self._loose.get(class_key(name), [])
        return self._exact.get(name, near[0] if len(near) == 1 else None)

    def mapped(self, name: str) -> int | None:
        """Return the class that an entry such as `3=class:wave` gives the name."""
        role = self._roles.peek(name) or ""
        if not role.startswith(CLASS):
            return None
        self._roles.take(name, role)
        position = self.spelt(role.removeprefix(CLASS))
        if position is None:
            known = abbreviate(self.classes, 10)
            raise ValueError(f"{map_option(name, role)} names none of {known}")
        return position

    def named(self, name: str) -> int | None:
        """Return the class that is mapped or else spelt so."""
        position = self.mapped(name)
        return self.spelt(name) if position is None else position

    def resolve(
        self,
        numbers: Collection[int],
        candidates: Iterable[Numbering],
        known: Mapping[int, int] | None = None,
    ) -> Numbering:
        """Return each number's class by the one candidate that fits, or ask how they count.

        Args:
            known: What the file shows of its numbering. The user's mapping overrides it.
        """
        fixed = dict(known or {})
        for number in numbers:
            if (position := self.mapped(str(number))) is not None:
                fixed[number] = position
        agreeing = [numbering for numbering in candidates if fixed.items() <= numbering.items()]
        readings: list[Numbering] = []
        for numbering in [*agreeing, fixed]:
            if all(number in numbering for number in numbers):
                reading = {number: numbering[number] for number in sorted(numbers)}
                if reading not in readings:
                    readings.append(reading)
        if len(readings) == 1:
            return readings[0]

        span = f"its classes are numbers from {min(numbers)} to {max(numbers)}"
        if not readings:
            example = map_option(str(min(numbers)), CLASS + self.classes[0])
            raise ValueError(
                f"{span}, which do not fit the {len(self.classes):,} classes. Give their names,"
                f" or for each an option such as {example}"
            )
        telling = max(readings[0], key=lambda n: len({reading[n] for reading in readings}))
        names = dict.fromkeys(self.classes[reading[telling]] for reading in readings)
        raise question(
            f"{span}, which does not show where they start among the {len(self.classes):,} classes",
            [{str(telling): CLASS + name} for name in names],
        )

    def describe(self, numbering: Numbering) -> str:
        """Return how the first numbers were read, as in `0 is sit, 1 is wave`."""
        first = sorted(numbering)[:3]
        return ", ".join(f"{number} is {self.classes[numbering[number]]}" for number in first)
