"""The `clean` command."""

from typing import Annotated

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import Home, chosen_home


def clean(
    context: typer.Context,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="WHAT...",
            help="A name from the disk table of `actbench list`, a flow preset, mos or xy.",
        ),
    ],
    datasets: Annotated[
        list[str] | None,
        typer.Option(
            "--dataset",
            metavar="NAME",
            help="Repeat for more. Default: the only one, or all for downloads and checkpoints.",
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Delete cached arrays, downloads or checkpoints. Runs and your own files are never touched."""
    from rich.filesize import decimal

    freed = actbench.clean(
        names, datasets or None, home=chosen_home(context, home), progress=TerminalReporter()
    )
    say(f"Freed {decimal(freed)}.")
