"""What `compare` returns: a leaderboard with its test, in every format."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from actbench._utils.text_table import Table
from actbench.results.leaderboard import Leaderboard
from actbench.results.render import as_data, comparison_tables
from actbench.results.render.comparison_tables import paper_table
from actbench.results.render.formats import Printable, as_latex
from actbench.results.significance import TestedLeaderboard, TestName, run_test
from actbench.results.verdict import verdict


@dataclass(frozen=True, repr=False)
class Comparison(TestedLeaderboard, Printable):
    """A leaderboard with its test. It prints as `actbench compare` does."""

    by_class: bool = False  # whether it shows each class's precision, recall and F1

    @cached_property
    def summary(self) -> str:
        """Its answer in words: who leads, by how much, and whether that is significant."""
        return " ".join(verdict(self))

    @property
    def closing(self) -> list[str]:
        return [*self.notes, self.summary]

    @property
    def tables(self) -> list[Table]:
        """Its tables, in the order in which they are printed."""
        tables = list(comparison_tables.tables(self))
        if self.by_class:
            tables += map(comparison_tables.class_table, self.leaderboard.rows)
        return tables

    def to_latex(self) -> str:
        """Return it as LaTeX, with its first table set for a paper."""
        return as_latex([paper_table(self), *self.tables[1:]], self.closing)

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data, with the keys that docs/comparing.md lists."""
        return as_data.as_json(self, self.by_class) | {"summary": self.summary}

    def to_csv(self) -> str:
        """Return a line for each row or, if it is by class, for each row and class."""
        if self.by_class:
            return as_data.csv_text(as_data.class_lines(self.leaderboard.rows))
        return as_data.as_csv(self)


def compare(
    leaderboard: Leaderboard,
    test_name: TestName = "paired",
    alpha: float = 0.05,
    against: str | None = None,
    by_class: bool = False,
) -> Comparison:
    """Test whether the rows of a leaderboard differ, as `run_test` does."""
    tested = run_test(leaderboard, test_name, alpha, against)
    values = {field.name: getattr(tested, field.name) for field in fields(tested)}
    return Comparison(**values, by_class=by_class)
