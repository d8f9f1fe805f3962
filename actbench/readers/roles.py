"""Says what a column, row or folder is: by its documented heading, or by the user's `mapping`.

Nothing is inferred from how values are distributed. What those two leave open is a `question`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from actbench.errors import InputError, abbreviate, option

IGNORE = "ignore"
CLASS = "class:"  # the start of a role that ends in a class's name
SIDES = ("train", "val", "test")

_SIDE_WORDS = {
    "train": re.compile(r"train(ing|val)?(set|data|list)?"),
    "test": re.compile(r"(test(ing)?|holdout|heldout)(set|data|list)?"),
    "val": re.compile(r"(val(id|idate|idation)?|dev|eval(uation)?)(set|data|list)?"),
}
_SIDE_OF_A_LIST = re.compile(r".*_(train|val|test)_split_\d+_\w+\.txt")  # as mmaction2 names them


def folded(text: str) -> str:
    """Return the form that is shared by spellings which differ in case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def words(name: str) -> list[str]:
    """Return the lower-case words of a name such as `subjectID`, `y_pred` or `Std. dev.`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def side_named(name: str) -> str | None:
    """Return train, val or test if the name has a word for just one, as `videos_val` has."""
    if match := _SIDE_OF_A_LIST.fullmatch(name):
        return match[1]
    found = {side for side, word in _SIDE_WORDS.items() if any(map(word.fullmatch, words(name)))}
    if found == {"train", "val"}:
        return "train"
    return found.pop() if len(found) == 1 else None


def map_option(name: str, role: str) -> str:
    """Return the option that gives a name its role, in the caller's terms."""
    return option("mapping", {name: role})


def question(
    cause: str,
    answers: Sequence[Mapping[str, str]] | Mapping[str, Mapping[str, str]],
    otherwise: str = "",
) -> ValueError:
    """Return the error that asks a user to choose, with each answer as options to paste.

    Args:
        answers: Mappings from names to roles. They may be keyed by when each is right, in words
            such as "if it is the class".
        otherwise: The remedy if there are no answers.
    """
    if not answers:
        return ValueError(f"{cause}. {otherwise}")
    if isinstance(answers, Mapping):
        texts = [f"{option('mapping', answer)} {when}" for when, answer in answers.items()]
        return ValueError(f"{cause}. Give {'; or '.join(texts)}")
    texts = [option("mapping", answer) for answer in answers]
    if len(texts) > 2:
        return ValueError(f"{cause}. Give one of {abbreviate(texts, 8)}")
    return ValueError(f"{cause}. Give {' or '.join(texts)}")


def unused_note(parts: Sequence[str]) -> list[str]:
    """Return the note that names the unused parts of an input, if there are any."""
    return [f"Unused: {'; '.join(parts)}."] if parts else []


def _parse(entry: str, allowed: Sequence[str]) -> tuple[str, str]:
    name, _, role = entry.rpartition("=")
    role = role.strip()
    names_class = CLASS in allowed and role.startswith(CLASS)
    if name.strip() and (names_class or role.lower() in allowed):
        return name.strip(), role if names_class else role.lower()
    choices = ", ".join(allowed).replace(CLASS, f"{CLASS}NAME")
    raise InputError(
        f"{option('mapping')} takes NAME=ROLE, not {entry!r}. The roles here are {choices}."
    )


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
                raise InputError(f"{option('mapping')} gives {name!r} two roles. Give it one.")
        earlier = (_parse(entry, allowed) for entry in remembered)
        self._roles = {folded(name): role for name, role in earlier} | given
        self._given = list(given)
        self._used: set[str] = set()
        self._patterns = {
            name: re.compile(".*".join(map(re.escape, name.split("*"))))
            for name in reversed(self._roles)
            if "*" in name and name != "*"
        }

    def _key(self, name: str) -> str:
        name = folded(name)
        if name in self._roles:
            return name
        return next((key for key, pattern in self._patterns.items() if pattern.fullmatch(name)), "")

    def peek(self, name: str) -> str | None:
        """Return the name's role, if it has one, without counting the entry as used."""
        return self._roles.get(self._key(name)) if self._roles else None

    def take(self, name: str, *wanted: str) -> str | None:
        """Return the name's role if it is one of those wanted, and count the entry as used."""
        role = self.peek(name)
        if role not in wanted:
            return None
        self._used.add(self._key(name))
        return role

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


def heading_key(heading: str) -> str:
    """Return the form that is shared by `Subject ID`, `subject_id` and `subjectID`."""
    return re.sub(r"[\W_]", "", folded(heading)) or heading.strip()


def spellings(nouns: str, endings: str) -> list[str]:
    """Return each of the nouns alone, and with each of the endings."""
    return [noun + ending for noun in nouns.split() for ending in ("", *endings.split())]


class Headings:
    """The documented headings of one kind of table, which assign its columns their roles.

    Args:
        by_role: Every role that a column can have, with the headings that give it, if any.
    """

    def __init__(self, by_role: Mapping[str, Collection[str]]) -> None:
        self._column_roles = [*by_role, IGNORE]
        self._by_key = {
            heading_key(heading): role for role, headings in by_role.items() for heading in headings
        }

    def role(self, heading: str) -> str | None:
        """Return the role that a heading gives by itself."""
        return self._by_key.get(heading_key(heading))

    def is_heading(self, cell: str, roles: Roles) -> bool:
        """Return whether a cell is documented or mapped as a column's, and so marks the header."""
        mapped = roles.peek(cell)
        return self.role(cell) is not None or (mapped != IGNORE and mapped in self._column_roles)

    def assign(self, columns: Iterable[str], roles: Roles) -> dict[str, str]:
        """Return the role of each column that has one, which may be to ignore it.

        Once the mapping gives a role to some column, no heading gives that role to another.
        """
        mapped = {column: roles.take(column, *self._column_roles) for column in columns}
        assigned = {}
        for column, role in mapped.items():
            documented = self.role(column)
            if role:
                assigned[column] = role
            elif documented and (documented == IGNORE or documented not in mapped.values()):
                assigned[column] = documented
        return assigned


def columns_with(role: str, assigned: Mapping[str, str]) -> list[str]:
    """Return the columns that have a role."""
    return [column for column in assigned if assigned[column] == role]


def check_distinct(columns: Iterable[str]) -> None:
    """Raise if two headings differ only in case, as a mapping could not tell them apart."""
    for name, count in Counter(map(folded, columns)).items():
        if count > 1:
            raise ValueError(f"two columns are named {name!r}. Rename one")


def only_column(role: str, assigned: Mapping[str, str]) -> str | None:
    """Return the column that has a role, if any has. If several have, ask which it is."""
    columns = columns_with(role, assigned)
    check_distinct(columns)
    if len(columns) > 1:
        raise question(
            f"both {columns[0]!r} and {columns[1]!r} may be the {role}",
            [{column: role} for column in columns],
        )
    return columns[0] if columns else None
