from typing import Annotated

import typer

from actbench.cli.options import DatasetName, Home, chosen_home
from actbench.cli.terminal import TerminalReporter, say


def clean(
    context: typer.Context,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="WHAT...",
            help="A name from the disk table of `actbench list`, a flow preset, mos or xy.",
        ),
    ],
    dataset: DatasetName = None,
    home: Home = None,
) -> None:
    """Delete a cached representation or downloads. Runs and videos are never touched."""
    from rich.filesize import decimal

    from actbench.cache.cleanup import clean as free
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    freed = free(workspace, [name.lower() for name in names], dataset, TerminalReporter())
    say(f"Freed {decimal(freed)}.")
