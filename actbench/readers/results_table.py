"""Reads a user's table of results as a DataFrame of blocks by methods.

The table may be wide, with a row for each block, or transposed, with a row for each method, or
long, with a row for each score. The headings below and the user's mapping say which.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from actbench.readers.roles import (
    IGNORE,
    Headings,
    Roles,
    columns_with,
    map_option,
    only_column,
    question,
    spellings,
    unused_note,
    words,
)
from actbench.readers.summaries import FOOTER_ROWS, is_measure, is_summary_name, without_summaries
from actbench.readers.table import (
    MAX_LINES_TO_HEADER,
    Line,
    Sheet,
    are_whole,
    check_limit,
    checked_numbers,
    describe_lines,
    find_header,
    frame_text,
    is_json,
    is_number,
    is_units,
    parse_json,
    read_text,
    split_lines,
    to_numbers,
    to_sheet,
    wrap_errors,
)

ROLES = ("block", "method", "score", IGNORE)
MAX_ROWS = 100_000

_ENDINGS = "s es id name"
_HEADINGS = Headings(
    {
        "block": spellings(
            "block benchmark class dataset fold name pair run seed split subject task", _ENDINGS
        ),
        "method": spellings("method algorithm classifier approach", _ENDINGS),
        "model": spellings("model network architecture backbone system", _ENDINGS),  # either
        "counter": ("#", "id", "index", "Unnamed: 0", "column1"),  # blocks, if nothing else is
    }
)
_NO_HEADING = re.compile(r"column\d+")
_SPREAD_WORDS = {"std", "sd", "stdev", "stddev", "sem", "stderr", "ci"}
_MARKUP = re.compile(r"\\(textbf|mathbf|underline|emph|bf)|</?\w+>|[*$^{}_†‡]|\\(?=%)")
_SPREAD = re.compile(r"(±|\+/?-|\\pm)\s*[\d.,]+\s*%?|\([^()]*\d[^()]*\)|\[[^\[\]]*\d[^\[\]]*\]")
_MAX_NAMED = 100


@dataclass(frozen=True)
class _Layout:
    """The columns that have a role."""

    blocks: list[str]  # together they name a row's block
    method: str | None  # names each row's method; if there is none, the headings do
    scores: list[str]
    texts: list[str]  # have no role, but could be given one


def read_results_table(
    source: Path | pd.DataFrame, mapping: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Return the scores, and notes on what was understood and what is unused.

    Args:
        mapping: Entries such as `clf=method`.

    Returns:
        Floats with a row for each block and a column for each method. The index's name says what
        the blocks are, in the plural.
    """
    roles = Roles(mapping, ROLES)
    with wrap_errors(source if isinstance(source, Path) else "the DataFrame", "table"):
        sheet = _read_sheet(source, roles)
        cells = sheet.frame.map(_bare_number).astype(object)
        layout = _find_layout(cells, roles)
        _check_score_columns(layout.scores, sheet.units, roles)
        cells, unused_rows = _rows_with_scores(cells, layout, roles)
        read = _read_long if layout.method and layout.blocks else _read_grid
        scores, summaries = read(cells, layout, roles)
        roles.check_used(sheet.columns)
        _check_table(scores, layout)

    used = {*layout.blocks, *layout.scores, layout.method}
    unused = [f"the column {name!r}" for name in sheet.columns if name not in used]
    unused = [*summaries, *unused, *unused_rows]
    if len(unused) > _MAX_NAMED:
        unused[_MAX_NAMED:] = [f"{len(unused) - _MAX_NAMED:,} more"]
    unused += describe_lines(sheet.skipped)
    if any(_SPREAD.search(cell) for name in layout.scores for cell in sheet.columns[name]):
        unused.append("the figures after ± or in brackets")
    are_datasets = len(layout.blocks) == 1 and re.match("data ?set", layout.blocks[0], re.I)
    scores = scores.rename_axis(index="datasets" if are_datasets else "table rows", columns=None)
    return scores, [_understood(scores, layout), *unused_note(unused)]


def _understood(scores: pd.DataFrame, layout: _Layout) -> str:
    """Return a note that lists the methods and the blocks, so that a stray one is seen."""

    def listed(names: pd.Index, columns: Sequence[str], otherwise: str) -> str:
        source = f"from {' and '.join(map(repr, columns))}" if columns else otherwise
        shown = list(names)
        if len(shown) > _MAX_NAMED:  # a summary would be among the last
            shown[FOOTER_ROWS:-FOOTER_ROWS] = ["..."]
        return f"({len(names):,}, {source}): {', '.join(shown)}."

    methods = listed(scores.columns, [layout.method] if layout.method else [], "the columns")
    blocks = listed(scores.index, layout.blocks, "the columns" if layout.method else "the rows")
    note = f"Methods {methods} Blocks {blocks}"
    if layout.method and layout.blocks:
        note += f" Scores: {' and '.join(map(repr, layout.scores))}."
    return note


# The header and the cells


def _read_sheet(source: Path | pd.DataFrame, roles: Roles) -> Sheet:
    text = read_text(source, roles) if isinstance(source, Path) else frame_text(source)
    text = unicodedata.normalize("NFC", text)  # so that a name is spelt alike in every row
    if isinstance(source, Path) and is_json(source):
        sheet = parse_json(text)
    else:
        lines = split_lines(text)
        sheet = to_sheet(lines, _header_position(lines, roles))
    check_limit(len(sheet.lines), MAX_ROWS, "rows")
    return sheet


def _bare_number(cell: str) -> str:
    """Return the number alone from a cell such as `**93.1** ± 0.2`, and any other cell as it is."""
    if len(cell) > 100 or is_number(cell):
        return cell
    number = _SPREAD.sub("", _MARKUP.sub("", cell)).strip()
    return number if is_number(number) and not re.search(r"\d_\d", cell) else cell


def _numbers_in(line: Line) -> list[str]:
    return [cell for cell in line.cells[1:] if is_number(_bare_number(cell))]


def _header_position(lines: list[Line], roles: Roles) -> int:
    """Return the position of the lowest heading row with names, and give it the corner's name.

    A row above it may name groups of columns. pandas gives the index's name a row of its own.
    """

    def holds_scores(line: Line) -> bool:
        numbers = _numbers_in(line)
        has_only_numbers = len(numbers) == sum(map(bool, line.cells[1:]))
        has_several = len(numbers) + is_number(line.cells[0]) > 1  # a title may end in a year
        return has_several and has_only_numbers and not any(map(roles.peek, numbers))

    # A row of scores is no header, though a dataset be called SEED.
    above = list(takewhile(lambda line: not holds_scores(line), lines[:MAX_LINES_TO_HEADER]))
    if len(above) < len(lines) and all(sum(map(bool, line.cells)) < 2 for line in above):
        line = lines[len(above)]
        raise question(
            "no header row names each method's column, above rows of numbers",
            {f"if line {line.number} names them": {n: "method"} for n in _numbers_in(line)[:1]},
            otherwise="Add one",
        )
    top = find_header(above, lambda cell: _HEADINGS.is_heading(cell, roles))
    header = top
    corner = lines[top].cells[0]
    is_documented = any(map(_HEADINGS.role, lines[top].cells))
    for position, line in enumerate(lines[top + 1 :], top + 1):
        if _numbers_in(line):
            break
        first, *others = line.cells
        has_names = len(set(filter(None, others))) > 1 and not is_units(others)
        if has_names and not (first and is_documented):
            header = position
            corner = first or corner
        elif not any(others) and _HEADINGS.role(first):
            corner = first
    lines[header].cells[0] = corner
    return header


# Columns


def _find_layout(cells: pd.DataFrame, roles: Roles) -> _Layout:
    """Return which columns name blocks, name methods and hold scores."""
    given = {name: roles.take(name, *ROLES) for name in cells.columns}
    columns = [name for name in cells.columns if given[name] != IGNORE and any(cells[name])]
    numeric = [name for name in columns if _holds_numbers(cells[name], name == columns[0])]
    assigned = {
        name: given[name] or _role_by_heading(cells[name], name in numeric, name == columns[0])
        for name in columns
    }
    # Among scores, `A=method` says that A is a method, and not that its cells name methods.
    if "score" not in given.values():
        assigned |= {name: "score" for name in numeric if given[name] == "method"}

    scores = columns_with("score", assigned)
    if not scores:
        raise ValueError("no column holds scores")
    method = _method_column(cells, assigned, roles)
    naming = [name for name in columns if name != method]
    blocks = [name for name in naming if assigned[name] == "block"]
    _check_numbered_blocks(cells, [*filter(None, [method]), *blocks], numeric, roles)
    if not blocks and not method:
        blocks = columns_with("counter", assigned)[:1]
    texts = [name for name in naming if assigned[name] in ("text", "model", "counter")]
    if method is None:
        return _Layout(blocks, None, scores, [name for name in texts if name not in blocks])
    if len(scores) > 1 and (not blocks or cells[method].is_unique):
        return _Layout([], method, scores, [])
    if not blocks:
        cause = "no column is headed as that of the blocks, such as dataset or fold"
        raise question(cause, [{name: "block"} for name in texts], otherwise="Add one")
    mapped = [name for name in scores if given[name] == "score"]
    if len(scores) > 1 and not mapped:
        cause = "it is not clear which column holds the scores"
        raise question(cause, [{name: "score"} for name in scores])
    return _Layout(blocks, method, mapped or scores, texts)


def _holds_numbers(cells: pd.Series, is_first: bool) -> bool:
    """Return whether a column has any number. Names come first, so there most must be numbers."""
    count = np.count_nonzero(~np.isnan(to_numbers(cells)))
    return bool(count > (np.count_nonzero(cells != "") / 2 if is_first else 0))


def _role_by_heading(cells: pd.Series, is_numeric: bool, is_first: bool) -> str:
    """Return a role of `_HEADINGS`, or else `score`, `spread` or `text`."""
    role = _HEADINGS.role(cells.name)
    if not is_numeric:
        if role in ("method", "model"):
            return role if cells.nunique() > 1 else "text"
        return "block" if role or is_first else "text"
    is_whole = are_whole(to_numbers(cells))
    if role == "counter" or (role == "block" and is_whole):
        return role
    if role == "block" or (is_first and is_whole):
        raise _scores_or_blocks(cells.name)
    return "spread" if _SPREAD_WORDS.intersection(words(cells.name)) else "score"


def _method_column(cells: pd.DataFrame, assigned: dict[str, str], roles: Roles) -> str | None:
    """Return the column that names each row's method, in a long or a transposed table."""
    mapped = {name: role for name, role in assigned.items() if roles.peek(name)}
    if method := only_column("method", mapped) or only_column("method", assigned):
        return method
    models = columns_with("model", assigned)
    if len(columns_with("score", assigned)) != 1:
        if not models:
            return None
        answers = {f"for the values of {name!r}": {name: "method"} for name in models}
        answers["for the columns"] = dict.fromkeys(models, "block")
        raise question("the methods may be its columns, or its rows", answers)
    if len(models) == 1:
        return models[0]
    names = [name for name in cells.columns if assigned.get(name) in ("model", "block", "text")]
    free = [name for name in names if not roles.peek(name) and _HEADINGS.role(name) != "block"]
    # If no heading names the blocks either, the same answer does.
    blocks = dict.fromkeys(free if free == names else [], "block")
    raise question(
        "it has one column of scores, and none is headed method",
        [blocks | {name: "method"} for name in free if len(names) > 1],
        otherwise="A test needs 2 methods",
    )


def _check_numbered_blocks(
    cells: pd.DataFrame, naming: Sequence[str], numeric: Sequence[str], roles: Roles
) -> None:
    """Ask about numbers under a block's heading if the rows are told apart without them."""
    others = [name for name in naming if name not in numeric or roles.peek(name)]
    for name in [name for name in naming if name not in others]:
        is_needed = not others or cells.duplicated(others).any() or "" in cells[others].to_numpy()
        if not is_needed and cells[name].nunique() > 1:
            raise _scores_or_blocks(name)
        others.append(name)


def _scores_or_blocks(column: str) -> ValueError:
    cause = f"the column {column!r} may hold scores or the names of blocks"
    return question(cause, [{column: "method"}, {column: "block"}])


def _check_score_columns(columns: Sequence[str], units: dict[str, str], roles: Roles) -> None:
    """Raise for a column of scores that has no heading, or whose unit differs from the first's."""
    unmapped = [name for name in columns if not roles.peek(name)]
    for name in filter(_NO_HEADING.fullmatch, unmapped):
        raise ValueError(f"{name} has no heading. Add one, or give {map_option(name, IGNORE)}")
    with_units = [name for name in unmapped if name in units]
    for name in with_units:
        first = with_units[0]
        if units[name] != units[first]:
            raise question(
                f"it gives {first} in {units[first]} and {name} in {units[name]}",
                {"to leave it out": {name: IGNORE}, "if they compare": {name: "method"}},
            )


# Rows


def _row_names(cells: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Return names such as `UCF 2`, or `line7` for a row that has none."""
    joined = [" ".join(filter(None, row)) for row in cells[list(columns)].to_numpy()]
    unnamed = [f"line{line}" for line in cells.index]
    return pd.Series([a or b for a, b in zip(joined, unnamed, strict=True)], cells.index, object)


def _rows_with_scores(
    cells: pd.DataFrame, layout: _Layout, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that are neither remarks nor ignored, and what each of the others is."""
    for column in layout.blocks[:-1]:
        # A merged cell, such as a dataset's beside its second fold, is saved as an empty one.
        is_merged = (cells[column] == "") & (cells[layout.blocks[-1]] != "")
        cells[column] = cells[column].mask(is_merged).ffill().fillna("")
    parts = cells[[*filter(None, [layout.method]), *layout.blocks]].to_numpy()
    blocks = _row_names(cells, layout.blocks)
    score_counts = np.isfinite(to_numbers(cells[layout.scores])).sum(axis=1)
    filled = np.count_nonzero(cells != "", axis=1)
    is_kept = np.ones(len(cells), bool)
    unused = []
    for row, (line, block) in enumerate(blocks.items()):
        name = " ".join(filter(None, parts[row]))
        given = [
            roles.take(alias, *ROLES) for alias in (f"line{line}", block, *parts[row]) if alias
        ]
        is_nameless = not name and parts.size > 0
        lacks_score = not score_counts[row] and not any(given)
        is_remark = lacks_score and (filled[row] == 1 or is_nameless or is_summary_name(name))
        if IGNORE in given or is_remark:
            is_kept[row] = False
            reason = "as asked" if IGNORE in given else "which has no score"
            unused.append(f"the row {name[:40] or f'line {line}'!r}, {reason}")
    if not is_kept.any():
        raise ValueError("no row holds scores")
    return cells[is_kept], unused


def _read_grid(
    cells: pd.DataFrame, layout: _Layout, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Return the scores of a wide or a transposed table, and the summaries that it had."""
    naming = [layout.method] if layout.method else layout.blocks
    names = _row_names(cells, naming)
    grid = cells[layout.scores]
    unnamed = names[(cells[naming] == "").all(axis=1)].tolist() if naming else []
    measures = [] if all(map(is_measure, names)) else list(filter(is_measure, names))
    rows, columns, notes = without_summaries(
        grid.set_axis(names),
        roles,
        row_role="method" if layout.method else "block",
        column_role="score" if layout.method else "method",
        doubtful=[*unnamed, *measures, *filter(is_measure, layout.scores)],
    )
    grid = grid.loc[rows, columns]
    scores = pd.DataFrame(checked_numbers(grid), names[rows].tolist(), grid.columns)
    return scores.T if layout.method else scores, notes


def _read_long(
    cells: pd.DataFrame, layout: _Layout, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Return the scores of a table with a row for each, and the summaries that it had."""
    checked_numbers(cells[layout.scores])
    methods = cells[layout.method]
    for line in cells.index[methods == ""]:
        raise ValueError(f"line {line} has no method's name")
    blocks = _row_names(cells, layout.blocks)
    suffixes = {name: f" {name}" if len(layout.scores) > 1 else "" for name in layout.scores}
    long = pd.concat(
        pd.DataFrame({"block": blocks + suffix, "method": methods, "score": cells[name]})
        for name, suffix in suffixes.items()
    )
    for line, block, method, _ in long[long.duplicated(["block", "method"])].itertuples():
        raise question(
            f"line {line} gives {method} a second score for {block}",
            [{name: "block"} for name in layout.texts],
            otherwise=f"If a column tells them apart, give {map_option('COLUMN', 'block')}",
        )
    grid = long.pivot(index="block", columns="method", values="score")
    grid = grid.reindex(index=long["block"].unique(), columns=methods.unique()).fillna("")
    rows, columns, notes = without_summaries(grid, roles, row_role="block", column_role="method")
    grid = grid.loc[rows, columns]
    for row, column in np.argwhere(grid.to_numpy() == ""):
        block, method = grid.index[row], grid.columns[column]
        raise ValueError(
            f"{method} has no score for {block}. Add it, or give"
            f" {map_option(method, IGNORE)} or {map_option(block, IGNORE)}"
        )
    return pd.DataFrame(to_numbers(grid), grid.index, grid.columns), notes


def _check_table(scores: pd.DataFrame, layout: _Layout) -> None:
    for names in (scores.index, scores.columns):
        for name in names[names.duplicated()]:
            raise question(
                f"two {'rows' if names is scores.index else 'methods'} are named {name!r}",
                [{column: "block"} for column in layout.texts],
                otherwise=f"Rename one, or give {map_option('COLUMN', 'method')} if a column"
                " names the methods",
            )
    block_count, method_count = scores.shape
    if method_count < 2 or block_count < 2:
        raise ValueError(f"a test needs 2 methods and 2 rows, not {method_count} and {block_count}")
