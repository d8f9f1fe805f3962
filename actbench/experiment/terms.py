"""The syntax of what a user may run: `mos`, `mos[paper,steps=100]`, `probe+2*mos`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from actbench.errors import InputError

PLUS = re.compile(r"\+(?![^\[]*\])")  # between terms, not inside their brackets
_TERM = re.compile(r"\s*(?:(\d{1,6}(?:\.\d*)?|\.\d+)\s*\*\s*)?([\w-]+)\s*(?:\[([^\[\]]*)\])?\s*")


@dataclass(frozen=True)
class Term:
    weight: float
    name: str
    recipe: str | None
    settings: dict[str, str]


def parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"A setting is KEY=VALUE, not {pair!r}.")
        settings[key.strip().lower()] = value.strip()
    return settings


def parse_terms(text: str) -> Iterator[Term]:
    for part in PLUS.split(text):
        if not (match := _TERM.fullmatch(part)) or not (weight := float(match[1] or 1)):
            raise InputError(
                f"Cannot read the method {text!r}. Write it like mos, mos[epochs=5]"
                " or spatial+2*temporal, with weights above 0."
            )
        items = [item.strip() for item in (match[3] or "").split(",") if item.strip()]
        recipe = items.pop(0).lower() if items and "=" not in items[0] else None
        yield Term(weight, match[2].lower(), recipe, parse_settings(items))


def sum_text(terms: Sequence[tuple[float, str]]) -> str:
    return "+".join(f"{weight:g}*" * (weight != 1) + name for weight, name in terms)


def method_name(text: str) -> str:
    """Without recipes and settings."""
    terms = [(term.weight, term.name) for term in parse_terms(text)]
    return sum_text(terms) if len(terms) > 1 else terms[0][1]
