"""The syntax of what a user names: `mos`, `mos[paper,steps=100]`, `pairs[folds=5]`, `a+2*b`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from pydantic import ValidationError

from actbench._utils.records import adapter, first_problem
from actbench._utils.registry import names_a_file
from actbench.errors import InputError, lookup

T = TypeVar("T")

Settings = Mapping[str, Sequence[Any]]  # every value that was given for each parameter

PLUS = re.compile(r"\+(?![^\[]*\])")  # between terms, not inside their brackets
_TERM = re.compile(
    r"(?:(?P<weight>\d{1,6}(?:\.\d*)?|\.\d+)\s*\*)?(?P<name>[^\[\]*]+)(?:\[(?P<items>[^\[\]]*)\])?"
)


@dataclass(frozen=True)
class Term:
    """One name, with its weight in a sum and what its brackets hold."""

    weight: float
    name: str
    recipe: str | None
    settings: Settings


def parse_settings(pairs: Iterable[str]) -> dict[str, list[str]]:
    """Return the values of each key in some KEY=VALUE texts. A repeated key keeps them all."""
    settings: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"A setting is KEY=VALUE, not {pair!r}.")
        settings.setdefault(key.strip().lower(), []).append(value.strip())
    return settings


def _parse_term(text: str) -> Term | None:
    match = _TERM.fullmatch(text.strip())
    if not match or not match["name"].strip() or float(match["weight"] or 1) == 0:
        return None
    # A comma starts an item only if a key follows it, so that a value can be a list.
    items = re.split(r",(?=[^,=]*=)", (match["items"] or "").strip(" ,"))
    items = [item.strip(" ,") for item in items if item]
    recipe = items.pop(0).lower() if items and "=" not in items[0] else None
    name = match["name"].strip()
    if not names_a_file(name):
        name = name.lower()
    return Term(float(match["weight"] or 1), name, recipe, parse_settings(items))


def parse_terms(text: str) -> list[Term]:
    """Return the terms of a method or of a sum of methods."""
    terms = [_parse_term(part) for part in PLUS.split(text)]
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
