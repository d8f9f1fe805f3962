"""The `--map NAME=ROLE` option, by which a user says what a column, row or folder is."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence

from actbench.errors import InputError, abbreviate

IGNORE = "ignore"
CLASS = "class:"  # the start of a role that ends in a class's name


def folded(text: str) -> str:
    """Return the form that is shared by spellings which differ in case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def words(name: str) -> list[str]:
    """Return the lower-case words of a name such as `subjectID`, `y_pred` or `Std. dev.`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def map_option(name: str, role: str) -> str:
    """Return the option that gives a name its role, quoted for a shell."""
    return "--map " + shlex.quote(f"{name}={role}")


def map_options(names: Iterable[str], role: str) -> str:
    """Return the options that give several names one role."""
    return " ".join(map_option(name, role) for name in names)


def _parse(entry: str, allowed: Sequence[str]) -> tuple[str, str]:
    name, _, role = entry.rpartition("=")
    role = role.strip()
    if name.strip() and CLASS in allowed and role.startswith(CLASS):
        return name.strip(), role
    if name.strip() and role.lower() in allowed:
        return name.strip(), role.lower()
    choices = ", ".join(allowed).replace(CLASS, f"{CLASS}NAME")
    raise InputError(f"--map takes NAME=ROLE, not {entry!r}. The roles here are {choices}.")


class Roles:
    """Holds the roles that a user gave, and notices any whose name fits nothing.

    A name matches in any letter case, and `*` beside other text stands for any text. The
    `remembered` entries come from an earlier command: given ones override them, and they need
    not fit anything.
    """

    def __init__(
        self, mapping: Sequence[str], allowed: Sequence[str], remembered: Sequence[str] = ()
    ) -> None:
        given: dict[str, str] = {}
        for entry in mapping:
            name, role = _parse(entry, allowed)
            if given.setdefault(folded(name), role) != role:
                raise InputError(f"--map gives {name!r} two roles. Give it one.")
        earlier = (_parse(entry, allowed) for entry in remembered)
        self._roles = {folded(name): role for name, role in earlier} | given
        self._given = list(given)
        self._used: set[str] = set()
        self._patterns = {
            name: re.compile(".*".join(map(re.escape, name.split("*"))))
            for name in reversed(self._roles)
            if "*" in name and name != "*"
        }

    def _key(self, name: str) -> str | None:
        name = folded(name)
        if name in self._roles:
            return name
        fitting = (key for key, pattern in self._patterns.items() if pattern.fullmatch(name))
        return next(fitting, None)

    def peek(self, name: str) -> str | None:
        """Return the name's role, if it has one, without counting the entry as used."""
        key = self._key(name) if self._roles else None
        return None if key is None else self._roles[key]

    def of(self, name: str) -> str | None:
        """Return the name's role, if it has one."""
        key = self._key(name) if self._roles else None
        if key is None:
            return None
        self._used.add(key)
        return self._roles[key]

    def among(self, name: str, wanted: Sequence[str]) -> str | None:
        """Return the name's role if it is one of those that such a name can have."""
        return self.of(name) if self.peek(name) in wanted else None

    @property
    def used(self) -> tuple[str, ...]:
        """The entries that have fitted something, as NAME=ROLE."""
        return tuple(f"{name}={role}" for name, role in self._roles.items() if name in self._used)

    def check_used(self, choices: Iterable[str]) -> None:
        """Raise if a given entry has fitted nothing, which is most likely a slip."""
        for name in self._given:
            if name not in self._used:
                raise InputError(
                    f"{map_option(name, self._roles[name])} fits nothing that can have that role."
                    f" The names are {abbreviate(choices, 20)}."
                )
