"""What a user names, such as `mos[paper,steps=100]` or `a+2*b`: its syntax, and its classes.

A class is built in, comes with an installed package, or is handed over by the user.
"""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from actbench._utils.records import adapter, first_problem
from actbench._utils.user_files import run_file
from actbench.errors import ActbenchError, InputError, lookup

T = TypeVar("T")
C = TypeVar("C", bound=type)

_TERM = re.compile(
    r"(?:(?P<weight>\d{1,6}(?:\.\d*)?|\.\d+)\s*\*)?(?P<name>[^\[\]*]+)"
    r"(?:\[(?P<items>(?:[^\[\]]|\[[^\[\]]*\])*)\])?"  # a value may have brackets of its own
)
_FILE_AND_CLASS = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w*))?", re.IGNORECASE)


def names_a_file(text: str) -> bool:
    """Return whether a name has the form FILE.py:CLASS, or is such a file alone."""
    return bool(_FILE_AND_CLASS.fullmatch(text))


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Return the parts of a text between the matches of a pattern that no bracket encloses."""
    parts = []
    start = 0
    depth = 0
    for match in re.finditer(rf"\[|\]|{separator}", text):
        depth += (match[0] == "[") - (match[0] == "]")
        if not depth and match[0] != "]":
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def bracket_items(text: str) -> list[str]:
    """Return what brackets list. A comma starts an item only if a key follows it."""
    items = split_outside_brackets(text.strip(" ,"), r",(?=[^,=\[]*=)")
    return [item.strip(" ,") for item in items if item]


class Sweep(list[Any]):
    """Every value that was given for one parameter, as by repeating its key."""


@dataclass(frozen=True)
class Term:
    """One name, with its weight in a sum and what its brackets hold."""

    weight: float
    name: str
    recipe: str | None
    settings: Mapping[str, Sweep]


def parse_settings(pairs: Iterable[str]) -> dict[str, Sweep]:
    """Return the values of each key in some KEY=VALUE texts. A repeated key keeps them all."""
    settings: dict[str, Sweep] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"A setting is KEY=VALUE, not {pair!r}.")
        settings.setdefault(key.strip().lower(), Sweep()).append(value.strip())
    return settings


def _parse_term(text: str) -> Term | None:
    match = _TERM.fullmatch(text.strip())
    if not match or not match["name"].strip() or float(match["weight"] or 1) == 0:
        return None
    items = bracket_items(match["items"] or "")
    recipe = items.pop(0).lower() if items and "=" not in items[0] else None
    name = match["name"].strip()
    if not names_a_file(name):
        name = name.lower()
    return Term(float(match["weight"] or 1), name, recipe, parse_settings(items))


def parse_terms(text: str) -> list[Term]:
    """Return the terms of a method or of a sum of methods."""
    terms = [_parse_term(part) for part in split_outside_brackets(text, r"\+")]
    if None in terms:
        raise InputError(
            f"Cannot read the method {text!r}. Write it like mos, mos[epochs=5]"
            " or spatial+2*temporal, with weights above 0."
        )
    return [term for term in terms if term]


def parse_name(text: str, kind: str) -> Term:
    """Return a single name with its settings, such as a protocol's."""
    term = _parse_term(text)
    if not term or term.recipe or term.weight != 1:
        raise InputError(f"Cannot read the {kind} {text!r}. Write it as NAME or NAME[KEY=VALUE].")
    return term


def validated(cls: type[T], values: Mapping[str, Any], owner: str) -> T:
    """Return a dataclass made from values of any type, or say which of them is wrong."""
    try:
        instance: T = adapter(cls).validate_python(values)
    except ValidationError as error:
        raise InputError(f"Bad setting for {owner}: {first_problem(error)}.") from error
    return instance


def configured(cls: type[T], term: Term) -> T:
    """Return a dataclass whose fields have a term's settings, each of which is given once."""
    known = dict.fromkeys(field.name for field in fields(cls))  # type: ignore[arg-type]
    for key, values in term.settings.items():
        lookup(known, key, f"{term.name} setting")
        if len(set(values)) > 1:
            raise InputError(f"{term.name} has {key} twice: {' and '.join(values)}. Give it once.")
    return validated(cls, {key: values[0] for key, values in term.settings.items()}, term.name)


def bracketed(name: str, details: Sequence[str]) -> str:
    """Return a name with any details in brackets."""
    return f"{name}[{','.join(details)}]" if details else name


def full_name(name: str, parameters: Any, always: Sequence[str] = ()) -> str:
    """Return a name with the fields of a dataclass that are not the default, and `always`."""
    details = []
    for field in fields(parameters):
        value = getattr(parameters, field.name)
        if value != field.default or field.name in always:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else value
            details.append(f"{field.name}={text}")
    return bracketed(name, details)


def sum_text(terms: Sequence[tuple[float, str]]) -> str:
    """Return weighted names as a sum, such as spatial+2*temporal."""
    return "+".join(name if weight == 1 else f"{weight:g}*{name}" for weight, name in terms)


# From a name to its class


def _name_after_itself(cls: Any) -> None:
    """Name a class such as MeanSpeed mean-speed."""
    cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower().strip("_")


class Registry(Generic[T]):
    """The subclasses of one base class, by their `name`.

    Args:
        kind: What messages call one, such as "method".
        base: The class that all derive from.
        group: The group of entry points in which other packages offer theirs.
        package: The package whose modules register the built-in ones when they are imported.
        reserved: Names that mean something else.
    """

    def __init__(
        self, kind: str, base: Any, group: str, package: str = "", reserved: Container[str] = ()
    ) -> None:
        self._kind = kind
        self._base = base
        self._group = group
        self._package = package
        self._reserved = reserved
        self._classes: dict[str, type[T]] = {}

    def _checked_name(self, cls: Any) -> str:
        """Return a class's name, or raise a TypeError or ValueError that says what it lacks."""
        if not (isinstance(cls, type) and issubclass(cls, self._base)):
            raise TypeError(f"it is not a subclass of {self._base.__name__}")
        if inspect.isabstract(cls):
            raise TypeError(f"it lacks {', '.join(sorted(vars(cls)['__abstractmethods__']))}")
        undecorated = is_dataclass(self._base) and "__dataclass_fields__" not in vars(cls)
        if undecorated and inspect.get_annotations(cls):
            raise TypeError("its parameters need @dataclass(frozen=True) above the class")
        if not hasattr(cls, "name"):
            _name_after_itself(cls)
        name: str = cls.name  # type: ignore[attr-defined]
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise ValueError(f"its name {name!r} is not lower-case letters, digits, _ and -")
        if name in self._reserved:
            raise ValueError(f"another {self._kind} is named {name!r}")
        return name

    def register(self, cls: C) -> C:
        """Add a class under a name that no other has. It serves as a decorator."""
        name = self._checked_name(cls)
        registered: type = self._classes.setdefault(name, cls)
        if registered != cls:
            raise ValueError(f"another {self._kind} is named {name!r}")
        return cls

    def adopt(self, cls: type[T]) -> type[T]:
        """Add a user's class. It replaces an earlier one of its name, unless that is built in."""
        known = self.all()
        if isinstance(cls, type) and issubclass(cls, self._base) and "name" not in vars(cls):
            _name_after_itself(cls)  # or it would pass for its parent
        try:
            name = self._checked_name(cls)
            other = known.get(name, cls)
            if other is not cls and other.__module__.startswith("actbench."):
                raise ValueError(f"a built-in {self._kind} is named {name!r}")
        except (TypeError, ValueError) as error:
            title = getattr(cls, "__name__", f"This {type(cls).__name__} object")
            raise InputError(f"{title} is not a usable {self._kind}: {error}.") from error
        self._classes[name] = cls
        return cls

    @cached_property
    def broken(self) -> dict[str, str]:
        """Load every class, and return why each package that failed did. It stops no other."""
        if self._package:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")
        causes = {}
        for point in metadata.entry_points(group=self._group):
            try:
                self.register(point.load())
            except Exception as error:  # anything can happen in another package's import
                causes[point.name.lower()] = (
                    f"The {self._kind} {point.name} from {point.value} does not load:"
                    f" {type(error).__name__}: {error}."
                )
        return causes

    def all(self) -> dict[str, type[T]]:
        """Return every class that loads, by name."""
        _ = self.broken
        return dict(sorted(self._classes.items()))

    def _from_file(self, path: Path, name: str | None) -> type[T]:
        module = run_file(path.expanduser().resolve())
        classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
        if name in classes:
            return self.adopt(classes[name])
        defined = {
            key: cls
            for key, cls in classes.items()
            if issubclass(cls, self._base) and cls.__module__ == module.__name__
        }
        if not name and len(defined) == 1:
            return self.adopt(*defined.values())
        raise InputError(
            f"Name a subclass of {self._base.__name__} after the file, as in {path}:CLASS."
            f" It has {', '.join(defined) or 'none'}."
        )

    def get(self, name: str) -> type[T]:
        """Return the class with a name, or the one that FILE.py:CLASS names."""
        if match := _FILE_AND_CLASS.fullmatch(name):
            return self._from_file(Path(match["file"]), match["name"])
        name = name.lower()
        if name in self.broken and name not in self._classes:
            raise ActbenchError(self.broken[name])
        return lookup(self.all(), name, self._kind)
