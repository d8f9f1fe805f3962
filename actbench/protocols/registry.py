"""Protocols by name, and the options and task keys that choose one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from actbench._utils.records import adapter
from actbench._utils.registry import Registry
from actbench._utils.terms import configured, parse_name
from actbench.errors import InputError
from actbench.protocols.base import Protocol

DEFAULT_PROTOCOL = "official"

PROTOCOLS: Registry[Protocol] = Registry(
    "protocol", Protocol, group="actbench.protocols", package="actbench.protocols"
)
register = PROTOCOLS.register

ProtocolChoice = str | Protocol | type[Protocol]


def get_protocol(choice: ProtocolChoice) -> Protocol:
    """Return the protocol that a text such as `pairs[folds=5]`, a class or an instance means."""
    if isinstance(choice, str):
        term = parse_name(choice, "protocol")
        return configured(PROTOCOLS.get(term.name), term)
    if isinstance(choice, type):
        return configured(PROTOCOLS.adopt(choice), parse_name(choice.name, "protocol"))
    PROTOCOLS.adopt(type(choice))
    return choice


def _pair_classes(text: str) -> Sequence[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if len(set(names)) > 1:
        return names
    if names and names[0].lower() == "all":
        return []
    raise InputError(f"--pairs takes 2 classes or more, as in golf,walk, or all: not {text!r}.")


def chosen_protocol(
    named: str | None,
    validation: bool = False,
    pairs: str | None = None,
    default: ProtocolChoice | None = None,
) -> ProtocolChoice | None:
    """Return what `--protocol`, `--validation` and `--pairs` ask for, or else a task's default.

    `--pairs` sets only the classes, so it keeps the other settings of a protocol on pairs.
    """
    from actbench.protocols.pairs import Pairs

    if validation:
        if pairs is not None or (named or "validation").lower() != "validation":
            raise InputError("--validation is a protocol. Give it without --pairs or --protocol.")
        return "validation"
    if pairs is None:
        return named or default
    chosen = get_protocol(named or default or "pairs")
    if not isinstance(chosen, Pairs):
        if named:
            raise InputError("--pairs is a protocol. Give it without --protocol.")
        chosen = Pairs()
    return replace(chosen, classes=tuple(_pair_classes(pairs)))


def task_protocol(keys: dict[str, Any]) -> str | Protocol:
    """Take `protocol`, `validation` and `pairs` out of a task's keys, and return their choice."""
    named = keys.pop("protocol", None)
    validation = keys.pop("validation", False)
    pairs = keys.pop("pairs", None)
    if not isinstance(named, str | None) or not isinstance(validation, bool):
        raise InputError("protocol is a name in quotes, and validation is true or false")
    if (named is not None) + validation + (pairs is not None) > 1:
        raise InputError("it can have only one of protocol, validation and pairs")
    if pairs is not None:
        return adapter(PROTOCOLS.get("pairs")).validate_python(pairs)  # type: ignore[no-any-return]
    return "validation" if validation else named or DEFAULT_PROTOCOL
