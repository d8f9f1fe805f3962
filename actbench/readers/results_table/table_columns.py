"""Decides which columns of a user's table name blocks, name methods or hold scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import abbreviate
from actbench.readers.csv_io import Sheet
from actbench.readers.number_cells import is_number, to_float, whole_number
from actbench.readers.results_table.table_summaries import is_summary_name, matching_statistic
from actbench.readers.roles import IGNORE, Roles, map_option, map_options, words

ROLES = ("block", "method", "score", IGNORE)
_BLOCK_NOUNS = "block|class|data ?set|fold|id|index|name|pair|run|seed|split|task"
_BLOCK_HEADING = re.compile(rf"#|unnamed: 0|({_BLOCK_NOUNS})(e?s|[ _]?(id|name))?", re.I)
_METHOD_HEADING = re.compile(r"(method|algorithm|classifier|approach)(e?s|[ _]?(id|name))?", re.I)
_MODEL_HEADING = re.compile(
    r"(model|network|architecture|backbone|system)(s|[ _]?(id|name))?", re.I
)
_SPREAD_WORDS = {"std", "sd", "stdev", "stddev", "sem", "stderr", "ci"}
_MEASURE_WORD = re.compile(
    r"acc|accuracy|top|error|loss|auc|precision|recall|score|value|duration|time|seconds|params"
    r"|g?flops|year|epochs?|size|videos|clips|samples|classes|delta|δ|diff|difference|gain"
)


@dataclass(frozen=True)
class Layout:
    """The columns that have a role."""

    blocks: list[int]  # together they name a row's block
    method: int | None  # names each row's method; if there is none, the headings do
    scores: list[int]


def _values(sheet: Sheet, columns: Sequence[int]) -> Array:
    return np.array([[to_float(row.cells[i]) for i in columns] for row in sheet.rows])


def _is_whole(sheet: Sheet, column: int) -> bool:
    return all(whole_number(cell) is not None for cell in sheet.column(column) if is_number(cell))


def _is_numeric(sheet: Sheet, column: int) -> bool:
    """Return whether a column has numbers. A first one must have little else, as `20NG` may."""
    cells = list(filter(None, sheet.column(column)))
    count = sum(map(is_number, cells))
    return count > (len(cells) / 2 if column == sheet.filled[0] else 0)


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """Return whether a column holds 0, 1, 2 and so on, or the same from 1."""
    found = sorted({n for n in map(whole_number, sheet.column(column)) if n is not None})
    return _is_whole(sheet, column) and found[0] <= 1 and found[-1] - found[0] == len(found) - 1


def _names_blocks(sheet: Sheet, column: int, numeric: Sequence[int]) -> bool:
    """Return whether a column names blocks. A method may be called SEED, so its numbers decide."""
    heading = sheet.header[column]
    is_first = column == sheet.filled[0]
    is_headed = bool(_BLOCK_HEADING.fullmatch(heading))
    if column not in numeric:
        return is_first or is_headed
    if is_first and not heading:
        return True
    if not (is_headed or is_first) or not _is_whole(sheet, column):
        return False
    if is_headed:
        others = _values(sheet, [i for i in numeric if i != column])
        own = _values(sheet, [column])
        is_near = (own >= 0.5 * np.fmin.reduce(others, axis=1, keepdims=True, initial=np.inf)) & (
            own <= 1.5 * np.fmax.reduce(others, axis=1, keepdims=True, initial=-np.inf)
        )
        is_constant = len(set(sheet.column(column))) == 1
        if is_constant or _counts_rows(sheet, column) or not is_near[~np.isnan(own)].all():
            return True
    raise ValueError(
        f"the column {heading!r} may hold scores or the names of blocks."
        f" Give {map_option(heading, 'method')} or {map_option(heading, 'block')}"
    )


def _keys(sheet: Sheet, columns: Sequence[int]) -> list[tuple[str, ...]]:
    return [tuple(row.cells[i] for i in columns) for row in sheet.rows]


def _is_unique(sheet: Sheet, columns: Sequence[int]) -> bool:
    return len(set(_keys(sheet, columns))) == len(sheet.rows)


def _is_measure(heading: str) -> bool:
    """Return whether a heading names a kind of number and no method, as `test_accuracy` does."""
    names = [word for word in words(heading) if word not in ("n", "num", "test", "val", "train")]
    return bool(words(heading)) and all(map(_MEASURE_WORD.fullmatch, names)) and heading != "N"


def _method_column(sheet: Sheet, texts: list[int], scores: list[int], roles: Roles) -> int | None:
    """Return the column that names each row's method, in a long or a transposed table."""
    free = [i for i in texts if not roles.peek(sheet.name(i)) and len(set(sheet.column(i))) > 1]
    headed = [i for i in free if _METHOD_HEADING.fullmatch(sheet.name(i))]
    if len(headed) == 1:
        return headed[0]
    models = headed or [i for i in free if _MODEL_HEADING.fullmatch(sheet.name(i))]
    if len(scores) == 1 and len(models) == 1:
        return models[0]
    others = [i for i in free if not _BLOCK_HEADING.fullmatch(sheet.name(i))]
    are_measures = len(scores) == 1 or all(_is_measure(sheet.name(i)) for i in scores)
    repeating = [i for i in others if not _is_unique(sheet, [i])]
    doubtful = models or (repeating if are_measures else [])
    if doubtful:
        names = [sheet.name(i) for i in doubtful]
        raise ValueError(
            f"the methods may be its columns, or the values of {abbreviate(map(repr, names))}. Give"
            f" {' or '.join(map_option(name, 'method') for name in names)} for the values,"
            f" or {map_options(names, 'block')} for the columns"
        )
    return None


def _one_score(sheet: Sheet, layout: Layout, roles: Roles) -> Layout:
    """Return a long table's layout with one column of scores, or ask which is meant."""
    mapped = [i for i in layout.scores if roles.peek(sheet.name(i)) == "score"]
    if mapped or len(layout.scores) == 1:
        return replace(layout, scores=mapped or layout.scores)
    options = abbreviate((map_option(sheet.name(i), "score") for i in layout.scores), 8)
    raise ValueError(f"it is not clear which column holds the scores. Give one of {options}")


def find_layout(sheet: Sheet, roles: Roles) -> Layout:
    """Return which columns name blocks, name methods and may hold scores."""
    given = {i: roles.of(sheet.name(i)) for i in sheet.filled}
    columns = [i for i, role in given.items() if role != IGNORE]
    numeric = [i for i in columns if _is_numeric(sheet, i) and given[i] != "block"]
    is_long = "score" in given.values()
    naming = [i for i in columns if given[i] == "method" and (is_long or i not in numeric)]
    if len(naming) > 1:
        raise ValueError(f"--map gives {len(naming)} columns of methods' names. Give one")
    blocks = [
        i
        for i in columns
        if given[i] == "block" or (not given[i] and _names_blocks(sheet, i, numeric))
    ]
    scores = [i for i in numeric if i not in blocks and i not in naming]
    scores = [i for i in scores if given[i] or not _SPREAD_WORDS & set(words(sheet.name(i)))]
    texts = [i for i in columns if i not in numeric]
    method = naming[0] if naming else _method_column(sheet, texts, scores, roles)
    blocks = [i for i in blocks if i != method]
    keys = [] if method is None else [method]
    for column in texts:  # such as a `subject` beside each dataset's name
        is_key = column not in (*keys, *blocks) and all(sheet.column(column))
        if is_key and (keys or blocks) and not _is_unique(sheet, [*keys, *blocks]):
            before = len(set(_keys(sheet, [*keys, *blocks])))
            if len(set(_keys(sheet, [*keys, *blocks, column]))) > before:
                blocks.append(column)
    if method is None:
        return Layout(blocks, None, scores)
    if len(set(sheet.column(method))) > 0.75 * len(sheet.rows):
        return Layout([], method, scores)  # a row a method, and a column a block
    return _one_score(sheet, Layout(blocks, method, scores), roles)


def _is_off_scale(sheet: Sheet, column: int, others: Sequence[int]) -> bool:
    """Return whether a column looks like counts or times beside the others' scores."""
    own = _values(sheet, [column])
    rest = _values(sheet, others)
    if np.isnan(own).any() or np.isnan(rest).any():
        return False
    is_apart = own.min() > rest.max() or own.max() < rest.min()
    is_count = _is_whole(sheet, column) and not any(_is_whole(sheet, i) for i in others)
    passes_bound = any(rest.max() <= bound < np.median(own) / 2 for bound in (1, 100))
    return bool((is_count and (is_apart or own.max() > 100 >= rest.max())) or passes_bound)


def without_summary_columns(
    sheet: Sheet, layout: Layout, roles: Roles
) -> tuple[Layout, dict[int, str]]:
    """Return the layout without columns such as `Mean`, and what each of those is.

    A column that may be a score or something else raises ValueError, which asks the user.
    """
    role = "method" if layout.method is None else "score"
    kept: list[int] = []
    unused = {}
    plain = [i for i in layout.scores if not is_summary_name(sheet.name(i))]
    for column in layout.scores:
        name = sheet.name(column)
        others = [i for i in (kept if column in plain else plain) if i != column]
        if roles.peek(name) or len(layout.scores) == 1:
            kept.append(column)
            continue
        values = _values(sheet, others).T
        match = matching_statistic(sheet.column(column), values, is_named=column not in plain)
        if match and match[1] and (column not in plain or column == layout.scores[-1]):
            unused[column] = f"the column {name!r}, which is the {match[0]} of the others"
            continue
        rivals = [i for i in plain if i != column]
        is_odd = len(rivals) > 1 and _is_off_scale(sheet, column, rivals)
        if column not in plain or is_odd or _is_measure(name):
            raise ValueError(
                f"the column {name!r} may not be comparable with the others."
                f" Give {map_option(name, IGNORE)}, or {map_option(name, role)} if it is"
            )
        kept.append(column)
    return replace(layout, scores=kept), unused
