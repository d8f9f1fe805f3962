"""Refuses an option that is given two values, of which click would keep only the last."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from typer.core import TyperGroup, TyperOption

from actbench.errors import InputError


def _given(command: Any, parent: Any, args: Sequence[str]) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each single-value option, of a command and its subcommand."""
    # click's own parser reads the line, for a copy of the command whose options all take several.
    probe = copy.copy(command)
    probe.params = [copy.copy(parameter) for parameter in command.params]
    options = [each for each in probe.params if isinstance(each, TyperOption)]
    single = [option for option in options if not option.multiple and not option.count]
    for option in single:
        option.multiple = True
    # Any other mistake is left for the real parse to report.
    context = probe.context_class(probe, parent=parent, resilient_parsing=True)
    values, rest, _ = probe.make_parser(context).parse_args(list(args))
    for option in single:
        for value in values.get(option.name, []):
            yield "/".join([option.opts[0], *option.secondary_opts]), value
    if isinstance(command, TyperGroup) and rest and rest[0] in command.commands:
        yield from _given(command.commands[rest[0]], context, rest[1:])


def refuse_repeated_options(group: TyperGroup, context: Any, args: Sequence[str]) -> None:
    """Raise if a single-value option has differing values, before or after any command's name."""
    values: dict[str, list[object]] = defaultdict(list)
    for name, value in _given(group, context, args):
        if value not in values[name]:
            values[name].append(value)
    for name, distinct in values.items():
        if len(distinct) > 1:
            listed = " and ".join(map(repr, distinct))
            raise InputError(f"{name} takes one value, and was given {listed}. Give it once.")
