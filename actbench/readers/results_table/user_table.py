"""Reads a user's table of scores: blocks by methods, its transpose, or a row for each score."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import abbreviate
from actbench.protocols.base import Blocks
from actbench.readers import csv_io
from actbench.readers.csv_io import Row, Sheet
from actbench.readers.number_cells import numbers
from actbench.readers.results_table.table_columns import (
    ROLES,
    Layout,
    find_layout,
    without_summary_columns,
)
from actbench.readers.results_table.table_rows import score_rows
from actbench.readers.results_table.table_sheet import read_table_sheet
from actbench.readers.roles import IGNORE, Roles, map_option

_ROWS_NAMED = 12


def _block_names(sheet: Sheet, layout: Layout) -> list[str]:
    """Return each row's block. An empty cell before a full one repeats the one above, as merged."""
    above = dict.fromkeys(layout.blocks, "")
    names = []
    for line, cells in sheet.rows:
        for column in layout.blocks:
            if cells[column] or column == layout.blocks[-1]:
                above[column] = cells[column]
        names.append(" ".join(filter(None, above.values())) or f"line {line}")
    return names


def _check_names(names: Sequence[str], kind: str) -> None:
    counts = Counter(unicodedata.normalize("NFC", name) for name in names)
    for name, count in counts.items():
        if count > 1:
            raise ValueError(f"two {kind} are named {name!r}")


def _pivot(sheet: Sheet, layout: Layout, values: Array) -> tuple[list[str], list[str], Array]:
    """Return the methods, blocks and scores of a table that has a column of methods' names."""
    assert layout.method is not None
    row_methods = sheet.column(layout.method)
    if layout.blocks:
        row_blocks = _block_names(sheet, layout)
    elif len(layout.scores) > 1:
        row_blocks = [""] * len(sheet.rows)
    else:
        raise ValueError("no column names the blocks, such as each row's dataset or fold. Add one")
    scores: dict[tuple[str, str], float] = {}
    for row, method, row_block, cells in zip(
        sheet.rows, row_methods, row_blocks, values, strict=True
    ):
        if not method:
            raise ValueError(f"line {row.line} has no method's name")
        for column, value in zip(layout.scores, cells, strict=True):
            block = f"{row_block} {sheet.name(column)}".strip() if len(cells) > 1 else row_block
            if (block, method) in scores:
                raise ValueError(
                    f"line {row.line} gives {method} a second score for {block}. If a column"
                    f" tells them apart, give {map_option('COLUMN', 'block')}"
                )
            scores[block, method] = value
    methods = list(dict.fromkeys(row_methods))
    blocks = list(dict.fromkeys(block for block, _ in scores))
    for block in blocks:
        for method in methods:
            if (block, method) not in scores:
                raise ValueError(
                    f"{method} has no score for {block}. Add it, or give"
                    f" {map_option(method, IGNORE)} or {map_option(block, IGNORE)}"
                )
    return methods, blocks, np.array([[scores[b, m] for m in methods] for b in blocks])


def _scores(sheet: Sheet, layout: Layout) -> tuple[list[str], list[str], Array]:
    """Return the methods, the blocks, and their (blocks, methods) scores."""
    headings = [sheet.name(column) for column in layout.scores]
    for column, heading in zip(layout.scores, headings, strict=True):
        if not sheet.header[column]:
            raise ValueError(
                f"{heading} has no heading. Add one, or give {map_option(heading, IGNORE)}"
            )
    _check_names(headings, "columns")
    rows = [Row(line, [cells[i] for i in layout.scores]) for line, cells in sheet.rows]
    values = np.array(numbers(rows, headings))
    if layout.method is not None:
        return _pivot(sheet, layout, values)
    blocks = _block_names(sheet, layout)
    _check_names(blocks, "rows")
    return headings, blocks, values


def _understood(sheet: Sheet, layout: Layout, methods: list[str], blocks: list[str]) -> str:
    def named(columns: Sequence[int]) -> str:
        return " and ".join(repr(sheet.name(column)) for column in columns)

    block_source = f"the rows, named by {named(layout.blocks)}" if layout.blocks else "the rows"
    text = f"Methods: the columns {abbreviate(methods, 8)}."
    if layout.method is not None:
        text = f"Methods, from {named([layout.method])}: {abbreviate(methods, 8)}."
        block_source = f"from {named(layout.blocks)}" if layout.blocks else "the columns"
        if layout.blocks:
            text += f" Scores: {named(layout.scores)}."
    return f"{text} Blocks ({block_source}): {abbreviate(blocks, 8)}."


def read_table(path: Path, mapping: Sequence[str] = ()) -> tuple[list[str], Blocks, list[str]]:
    """Return the methods' names, their scores, and notes on what was understood and is unused.

    `mapping` holds each `--map NAME=ROLE`.
    """
    roles = Roles(mapping, ROLES)
    with csv_io.reading(path, "table") as text:
        whole, has_spread = read_table_sheet(text, roles)
        layout = find_layout(whole, roles)
        rows, unused_rows = score_rows(whole, layout, roles)
        sheet = replace(whole, rows=list(rows))
        layout, summaries = without_summary_columns(sheet, layout, roles)
        methods, blocks, values = _scores(sheet, layout)
        roles.check_used(map(whole.name, whole.filled))
        if len(methods) < 2 or len(blocks) < 2:
            raise ValueError(
                f"a test needs 2 methods and 2 rows, not {len(methods)} and {len(blocks)}"
            )

    used = {*layout.blocks, *layout.scores, layout.method, *summaries}
    others = [i for i, heading in enumerate(whole.header) if heading or i in whole.filled]
    unused = [
        *summaries.values(),
        *(f"the column {whole.name(i)!r}" for i in others if i not in used),
    ]
    unused += unused_rows[:_ROWS_NAMED]
    if len(unused_rows) > _ROWS_NAMED:
        unused.append(f"{len(unused_rows) - _ROWS_NAMED:,} more such rows")
    if whole.spare:
        unused.append(csv_io.lines_text(whole.spare))
    if has_spread:
        unused.append("the figures after ± or in brackets")
    notes = [_understood(sheet, layout, methods, blocks)]
    if unused:
        notes.append(f"Unused: {'; '.join(unused)}.")
    of_datasets = len(layout.blocks) == 1 and re.match(
        "data ?set", sheet.name(layout.blocks[0]), re.I
    )
    kind = "datasets" if of_datasets else "table rows"
    return methods, Blocks(kind, blocks, values), notes
