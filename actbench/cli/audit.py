"""`actbench audit`."""

from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.progress import pluralise
from actbench._utils.terminal import TerminalReporter, err, say
from actbench.cli.compare import Format, OutputFormat, print_comparison
from actbench.cli.options import (
    Home,
    NameMapping,
    ProtocolName,
    SplitChoice,
    chosen_home,
    chosen_splits,
)


def audit(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A dataset. Default: the only one.")
    ] = None,
    protocol: ProtocolName = None,
    split: SplitChoice = None,
    train: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of training videos, to audit.")
    ] = None,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Its test videos.")] = None,
    source: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="DIR", help="The lists' videos. Default: NAME's, or none."),
    ] = None,
    mapping: NameMapping = None,
    allow: Annotated[
        int, typer.Option(min=0, metavar="N", help="Leaking clips a split that still exit with 0.")
    ] = 0,
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a picture of each suspect pair.")
    ] = None,
    output: OutputFormat = Format.TABLE,
    home: Home = None,
) -> None:
    """Check whether test clips repeat training's footage or sources. Exit with 1 if they do."""
    result = actbench.audit(
        name,
        protocol=protocol,
        splits=chosen_splits(split),
        train=train,
        test=test,
        source=source,
        mapping=mapping or (),
        home=chosen_home(context, home),
        progress=TerminalReporter(),
    )
    if pictures:
        written = result.save_pictures(pictures)
        say(f"Wrote {pluralise(len(written), 'picture')} to {pictures}.", err)
    print_comparison(result, output)
    raise typer.Exit(0 if result.passes(allow) else 1)
