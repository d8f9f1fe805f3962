"""Tables and their notes as text, HTML and Markdown, in all of which names stay text."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from rich.console import Console

from actbench._utils.terminal import plain_console, print_table, say
from actbench._utils.text_table import Bold, Table, header_text, single_line
from actbench.results.render.latex import as_latex

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#@]")


def print_tables(tables: Iterable[Table], notes: Sequence[str], console: Console) -> None:
    """Print tables and notes, fitted to a console's width."""
    for table in tables:
        print_table(
            table.title, table.headers, table.rows, table.text_columns, table.notes, console
        )
    for number, note in enumerate(notes):
        if number:
            console.print()
        say(note, console, wrap=True)


def as_text(tables: Iterable[Table], notes: Sequence[str]) -> str:
    """Return what a command prints of them."""
    text = io.StringIO()
    print_tables(tables, notes, plain_console(file=text))
    return text.getvalue().rstrip("\n")


def _element(tag: str, text: str, align: str = "left") -> str:
    # Notebooks would set the text between two dollar signs as mathematics.
    style = f'class="tex2jax_ignore mathjax_ignore" style="text-align: {align}"'
    content = escape(single_line(text))
    if isinstance(text, Bold):
        content = f"<b>{content}</b>"
    return f"<{tag} {style}>{content}</{tag}>"


def _html_table(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        elements = (
            _element(tag, cell, "left" if column < table.text_columns else "right")
            for column, cell in enumerate(cells)
        )
        return f"<tr>{''.join(elements)}</tr>"

    head = line("th", [header_text(header) for header in table.headers])
    body = "".join(line("td", list(row)) for row in table.rows)
    notes = "".join(_element("p", note) for note in table.notes)
    title = _element("h4", table.title)
    return f"{title}<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"


def as_html(tables: Iterable[Table], notes: Sequence[str]) -> str:
    """Return tables and notes as a fragment of HTML."""
    parts = [_html_table(table) for table in tables]
    return "\n".join(parts + [_element("p", note) for note in notes])


def _markdown(text: str) -> str:
    """Return text escaped for Markdown."""
    escaped = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", single_line(text))
    return f"**{escaped}**" if isinstance(text, Bold) else escaped


def as_markdown(tables: Iterable[Table], notes: Sequence[str]) -> str:
    """Return tables and the notes that follow them as Markdown."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    parts = []
    for table in tables:
        number_columns = len(table.headers) - table.text_columns
        rules = ["---"] * table.text_columns + ["---:"] * number_columns
        lines = [line(_markdown(header_text(header)) for header in table.headers), line(rules)]
        lines += [line(map(_markdown, row)) for row in table.rows]
        parts += [f"### {_markdown(table.title)}", "\n".join(lines), *map(_markdown, table.notes)]
    return "\n\n".join([*parts, *map(_markdown, notes)]) + "\n"


class Printable(ABC):
    """Prints its `tables` and `notes` as its command does, and renders them in a notebook."""

    if TYPE_CHECKING:  # a subclass may make either a field

        @property
        def tables(self) -> Sequence[Table]: ...

        @property
        def notes(self) -> Sequence[str]: ...

    @property
    def closing(self) -> Sequence[str]:
        """The paragraphs that follow its tables."""
        return self.notes

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return what `--format json` prints."""

    @abstractmethod
    def to_csv(self) -> str:
        """Return what `--format csv` prints."""

    def to_markdown(self) -> str:
        """Return what `--format md` prints."""
        return as_markdown(self.tables, self.closing)

    def to_latex(self, all_tables: bool = False) -> str:
        """Return what `--format latex` prints, or `latex-all` where that has more tables."""
        return as_latex(self.tables)

    def __repr__(self) -> str:
        return as_text(self.tables, self.closing)

    def _repr_html_(self) -> str:
        return as_html(self.tables, self.closing)
