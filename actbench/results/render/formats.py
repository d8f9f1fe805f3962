"""Tables and their notes as text for a terminal, and as HTML for a notebook."""

import io
from collections.abc import Iterable, Sequence
from html import escape

from rich.console import Console

from actbench._utils.terminal import plain_console, print_table, say
from actbench._utils.text_table import Bold, Table
from actbench.results.render.markup import header_text, one_line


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
    content = escape(one_line(text))
    if isinstance(text, Bold):
        content = f"<b>{content}</b>"
    return f"<{tag} {style}>{content}</{tag}>"


def _html_table(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        aligns = ["left" if n < table.text_columns else "right" for n in range(len(cells))]
        return f"<tr>{''.join(map(_element, [tag] * len(cells), cells, aligns))}</tr>"

    head = line("th", [header_text(each) for each in table.headers])
    body = "".join(line("td", list(row)) for row in table.rows)
    notes = "".join(_element("p", note) for note in table.notes)
    title = _element("h4", table.title)
    return f"{title}<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"


def as_html(tables: Iterable[Table], notes: Sequence[str]) -> str:
    """Return tables and notes as a fragment of HTML."""
    parts = [_html_table(table) for table in tables]
    return "\n".join(parts + [_element("p", note) for note in notes])
