"""A user's CSV of blocks (rows) by methods (columns)."""

import re
from collections import Counter
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from actbench._utils import csv_io
from actbench.errors import some
from actbench.results.evidence import Blocks

MAX_BLOCKS = 100_000
_SUMMARY = re.compile(
    r"(grand |sub)?totals?\b.*|(mean|avg|average|median|std|sum|overall)\W*(rank|dev\w*|acc\w*)?",
    re.I,
)
_BLOCK_NOUNS = "block|class|data ?set|fold|id|index|name|pair|run|seed|split|task"
_BLOCK_WORDS = re.compile(rf"#|unnamed: 0|({_BLOCK_NOUNS})(e?s|[ _]?(id|name))?", re.I)


def _heads(above: list[str], cells: list[str]) -> bool:
    """Whether a row names the columns of one with numbers. Unlike a title, it spans them."""
    names = [name for name in above if name]
    return (
        len(names) > 1
        and any(map(csv_io.is_number, cells[1:]))
        and not all(map(csv_io.is_number, names[1:]))
        and len(names) >= sum(map(bool, cells)) - 1
    )


def _header(text: str) -> tuple[list[str], csv_io.Lines]:
    for separator in reversed(csv_io.SEPARATORS):  # the comma last, as it may be a decimal mark
        lines = csv_io.split_lines(text, separator)
        start = list(islice(lines, csv_io.MAX_LINES_TO_HEADER))
        for below, ((_, above), (_, cells)) in enumerate(pairwise(start), 1):
            if _heads(above, cells):
                return above, csv_io.under_header(above, chain(start[below:], lines))
            if (
                len(cells) > 2
                and all(map(csv_io.is_number, filter(None, cells[1:])))
                and all(cells)
            ):
                break
    raise ValueError("no header row names each method's column, above rows of numbers")


def _names_blocks(title: str, cells: list[str], first: bool) -> bool:
    if _BLOCK_WORDS.fullmatch(title) or (first and not title):
        return True
    numbers = list(filter(csv_io.is_number, cells))
    if not first or (
        len(numbers) == len(list(filter(None, cells))) and not all(map(str.isdecimal, numbers))
    ):
        return False
    if not numbers:
        return True
    raise ValueError(
        f"the first column, {title!r}, may hold scores or the names of blocks."
        " Head it 'block', or put a column of names before it"
    )


def _check_names(names: list[str], kind: str) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {kind} are named {twice[0]!r}")


def read_table(path: Path) -> tuple[list[str], Blocks, list[str]]:
    """The methods' names, their scores, and any notes."""
    with csv_io.reading(path, "table") as text:
        header, lines = _header(text)
        if len(rows := list(islice(lines, MAX_BLOCKS + 1))) > MAX_BLOCKS:
            raise ValueError(f"it passes the limit of {MAX_BLOCKS:,} rows")
        summaries = {
            line: word
            for line, cells in rows
            if _SUMMARY.fullmatch(word := next(filter(None, cells)))
        }
        rows = [(line, cells) for line, cells in rows if line not in summaries]
        texts = {i: [cells[i] for _, cells in rows] for i in range(len(header))}
        used = [i for i, cells in texts.items() if any(cells)]
        naming = [i for i in used if _names_blocks(header[i], texts[i], i == used[0])]
        columns = [i for i in used if i not in naming and any(map(csv_io.is_number, texts[i]))]
        names = [" ".join(cells[i] for i in naming) or f"line {line}" for line, cells in rows]
        methods = [" ".join(header[i].split()) for i in columns]
        if not all(methods):
            raise ValueError(f"column {columns[methods.index('')] + 1} has no method's name")
        values = csv_io.numbers([(n, [cells[i] for i in columns]) for n, cells in rows], methods)
        _check_names(methods, "columns")
        _check_names(names, "rows")
        if len(methods) < 2 or len(names) < 2:
            raise ValueError(
                f"a test needs 2 methods and 2 rows, not {len(methods)} and {len(names)}"
            )
    of_datasets = len(naming) == 1 and re.match("data ?set", header[naming[0]], re.I)
    kind = "datasets" if of_datasets else "table rows"
    notes = [f"Rows left out as summaries: {some(summaries.values())}."] if summaries else []
    if spare := [name for i, name in enumerate(header) if name and i not in naming + columns]:
        notes.append(f"Columns left out, as they hold no number: {some(spare)}.")
    return methods, Blocks(kind, names, np.array(values)), notes
