"""A table as files that a link on the page saves."""

import base64
import csv
import io
import re

from actbench._utils.text_table import Table, spreadsheet_text
from actbench.results.render.formats import as_latex, header_text, one_line

_NUMBER = re.compile(r"-[\d.,]+%?")


def _data_url(text: str, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"


def _cell(text: str) -> str:
    return text if _NUMBER.fullmatch(text) else spreadsheet_text(one_line(text))


def csv_url(table: Table) -> str:
    """Return a URL that holds the table as CSV, marked as UTF-8 for spreadsheets."""
    file = io.StringIO()
    lines = [list(map(header_text, table.headers)), *table.rows]
    csv.writer(file).writerows(map(_cell, line) for line in lines)
    return _data_url("\N{BOM}" + file.getvalue(), "text/csv")


def latex_url(table: Table) -> str:
    """Return a URL that holds the table as LaTeX."""
    return _data_url(as_latex([table], []), "application/x-tex")
