"""The `verify` command."""

from typing import Annotated

import typer

import actbench
from actbench._utils.progress import pluralise
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import Home, chosen_home


def verify(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Default: the only one.")
    ] = None,
    home: Home = None,
) -> None:
    """Check a dataset's videos, labels, splits and cache, and name what is wrong."""
    reporter = TerminalReporter()
    verification = actbench.verify(name, home=chosen_home(context, home), progress=reporter)
    for warning in verification.warnings:
        say(warning)
    for fault in verification.faults:
        say(f"{fault.kind}: {fault.text}")
    count = "no faults" if verification.passed else pluralise(len(verification.faults), "fault")
    say(f"{verification.dataset}: {pluralise(verification.videos, 'video')}, {count}.")
    for remedy in verification.remedies:
        reporter.note(remedy)
    if not verification.passed:
        raise typer.Exit(1)
