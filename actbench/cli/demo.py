"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, out, say
from actbench.cli.options import chosen_home


def demo(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The demo's workspace. Default: ACTBENCH_HOME, else your cache folder.",
        ),
    ] = None,
) -> None:
    """Prepare, run and compare on generated videos, offline."""
    from actbench.results.render.formats import print_tables

    results, report = actbench.demo(home=chosen_home(context, home), progress=TerminalReporter())
    comparison = results.compare()
    print_tables(comparison.tables[:1], [comparison.summary], out)
    say(f"\nOpen the report: {report}")
