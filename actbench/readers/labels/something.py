"""Something-Something's JSON: an id, a template, and the words that were filled into it."""

import re
from dataclasses import replace

from actbench.readers import csv_io
from actbench.readers.labels.listing import Column
from actbench.readers.labels.table import Table, sheet_table

_FREE_TEXT = ("label", "placeholders")


def read_something(sheet: csv_io.Sheet) -> Table | None:
    """Return the clips of records that have Something-Something's keys, and None for others.

    The class is the template without its brackets, which is how its `labels.json` spells it.
    """
    if sheet.header == ["id"]:
        raise ValueError(
            "it has ids but no labels. Something-Something has those of its test videos in"
            " test-answers.csv"
        )
    if not {"id", "template"} <= set(sheet.header):
        return None
    ids = sheet.header.index("id")
    templates = sheet.header.index("template")
    free_text = [i for i, key in enumerate(sheet.header) if key in _FREE_TEXT]
    table = sheet_table(sheet, sheet.column(ids), used=[ids, templates, *free_text])
    classes = [re.sub(r"[\[\]]", "", template) for template in sheet.column(templates)]
    return replace(
        table,
        columns=[Column("label", classes), *table.columns],
        unused=[f"the free text in {sheet.name(i)!r}" for i in free_text],
        notes=["Labels: each 'template' without its brackets, as in Something-Something."],
    )
