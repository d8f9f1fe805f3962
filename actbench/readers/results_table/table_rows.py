"""Decides which rows of a user's table hold scores, and which summarise or annotate them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from actbench.readers.csv_io import Row, Sheet
from actbench.readers.number_cells import is_number, to_float
from actbench.readers.results_table.table_columns import Layout
from actbench.readers.results_table.table_summaries import (
    has_summary_word,
    is_summary_name,
    matching_statistic,
)
from actbench.readers.roles import IGNORE, Roles, map_option

_FOOTER_ROWS = 12  # only these last rows are compared with the rest, whatever their names


class _Rows:
    """Sorts a sheet's rows, from the top down, into those that are kept and those that are not."""

    def __init__(self, sheet: Sheet, layout: Layout, roles: Roles) -> None:
        self.kept: list[Row] = []
        self.unused: list[str] = []
        self._rows = sheet.rows
        self._roles = roles
        self._scores = layout.scores
        self._naming = layout.blocks if layout.method is None else [layout.method, *layout.blocks]
        self._role = "block" if layout.method is None else "method"
        self._patterns = Counter(self._pattern(row) for row in sheet.rows)
        self._values: list[list[float]] = []
        self._section = 0  # the first kept row since the last summary

    def _names(self, row: Row) -> list[str]:
        return [row.cells[i] for i in self._naming if row.cells[i]]

    def _pattern(self, row: Row) -> str:
        return re.sub(r"\d+", "#", " ".join(self._names(row)))

    def _is_in_series(self, row: Row) -> bool:
        """Return whether the row is named like others, as `fold 3` is."""
        return "#" in self._pattern(row) and self._patterns[self._pattern(row)] > 2

    def _match(self, place: int, is_named: bool) -> tuple[str, bool] | None:
        cells = [self._rows[place].cells[i] for i in self._scores]
        starts = {self._section}
        if self._in_footer(place):
            starts.add(0)
        for start in sorted(starts):
            match = matching_statistic(cells, np.array(self._values[start:]), is_named)
            if match:
                return match
        return None

    def _in_footer(self, place: int) -> bool:
        return place >= len(self._rows) - _FOOTER_ROWS

    def _ends_table(self, place: int) -> bool:
        """Return whether only summaries and remarks come after a row."""
        return self._in_footer(place) and all(
            any(map(has_summary_word, self._names(row))) or not any(map(is_number, row.cells))
            for row in self._rows[place + 1 :]
        )

    def _follows_summary(self, place: int) -> bool:
        """Return whether a row is one of the few that are left under a summary of the rest."""
        return self._section == len(self.kept) > len(self._rows) - place

    def _summary_kind(self, place: int) -> str | None:
        """Return why a row with numbers is a summary, or None. Raise ValueError if unclear."""
        row = self._rows[place]
        names = self._names(row)
        is_named = any(map(is_summary_name, names))
        has_word = is_named or any(map(has_summary_word, names))
        if not has_word and (not self._in_footer(place) or self._is_in_series(row)):
            return None
        statistic, is_sure = self._match(place, is_named=has_word) or (None, False)
        ends_table = self._ends_table(place)
        if is_sure:
            return f"which is the {statistic} of the rows above"
        doubts = [
            is_named,  # a method or a dataset may well be called ALL
            has_word and ends_table and self._role == "block",
            statistic and names and ends_table and len(self.kept) > 3,
            self._naming and not names,
            self._follows_summary(place),
        ]
        if any(doubts):
            name = " ".join(names) or f"line{row.line}"
            raise ValueError(
                f"line {row.line} may hold scores, or a summary of them."
                f" Give {map_option(name, IGNORE)} or {map_option(name, self._role)}"
            )
        return None

    def _why_unused(self, place: int) -> str | None:
        """Return why a row is left out, or None to keep it."""
        row = self._rows[place]
        names = self._names(row)
        given = (self._roles.of(name) for name in (f"line{row.line}", " ".join(names), *names))
        role = next(filter(None, given), None)
        if role:
            return "as --map says" if role == IGNORE else None
        cells = [row.cells[i] for i in self._scores]
        if any(map(is_number, cells)):
            return self._summary_kind(place)
        is_remark = not any(row.cells[1:]) or self._follows_summary(place)
        if is_remark or any(map(is_summary_name, names)):
            return "which has no score"
        return None  # its cells are named as faults later

    def sort(self) -> None:
        """Fill `kept` and `unused`."""
        for place, row in enumerate(self._rows):
            reason = self._why_unused(place)
            if reason is None:
                self.kept.append(row)
                self._values.append([to_float(row.cells[i]) for i in self._scores])
                continue
            name = " ".join(self._names(row))[:40] or f"line {row.line}"
            self.unused.append(f"the row {name!r}, {reason}")
            if reason.startswith("which is"):
                self._section = len(self.kept)


def score_rows(sheet: Sheet, layout: Layout, roles: Roles) -> tuple[Sequence[Row], list[str]]:
    """Return the rows that hold scores, and what each of the others is."""
    rows = _Rows(sheet, layout, roles)
    rows.sort()
    return rows.kept, rows.unused
