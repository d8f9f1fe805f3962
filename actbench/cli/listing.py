"""`actbench list`."""

from typing import Annotated

import typer

import actbench
from actbench.cli.options import Home, chosen_home


def list_all(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[METHOD]", help="Show its settings. Or name a protocol or estimator."
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Show the datasets, methods, protocols, tasks, disk use and saved runs."""
    actbench.describe(name, home=chosen_home(context, home)).print()
