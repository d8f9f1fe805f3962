"""Prints a result in the format that --format asks for."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from actbench._utils.terminal import err, out, print_data, say

if TYPE_CHECKING:
    from actbench.results.render.formats import Printable


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MD = "md"
    LATEX = "latex"
    LATEX_ALL = "latex-all"


OutputFormat = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="How to print it.")
]


def print_result(result: "Printable", output: Format) -> None:
    """Print a result to standard output."""
    if output is Format.JSON:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    elif output is Format.CSV:
        print_data(result.to_csv())
        for note in result.closing:
            say(note, err)
    elif output is Format.MD:
        print(result.to_markdown(), end="")
    elif output in (Format.LATEX, Format.LATEX_ALL):
        print(result.to_latex(all_tables=output is Format.LATEX_ALL), end="")
        for note in result.closing:
            say(note, err)
    else:
        from actbench.results.render.formats import print_tables

        print_tables(result.tables, result.closing, out)
