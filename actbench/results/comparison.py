"""What `compare` returns: a leaderboard with its test, in every format."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from actbench._utils.text_table import Table
from actbench.results.leaderboard import Leaderboard
from actbench.results.render import as_data
from actbench.results.render.comparison_tables import class_table, further_tables, leaderboard_table
from actbench.results.render.formats import Printable
from actbench.results.render.latex import as_latex
from actbench.results.render.paper_tables import paper_table
from actbench.results.significance import TestedLeaderboard, TestName, run_test
from actbench.results.verdict import verdict

if TYPE_CHECKING:
    import pandas as pd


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
        leaderboard = self.leaderboard
        first = paper_table(self) if self.by_dataset else leaderboard_table(leaderboard)
        return [first, *further_tables(self), *self._class_tables]

    @property
    def _class_tables(self) -> list[Table]:
        return list(map(class_table, self.leaderboard.rows)) if self.by_class else []

    def to_latex(self, all_tables: bool = False) -> str:
        """Return its main table for a paper, any by class, and if asked the others."""
        return as_latex(
            [paper_table(self), *(self.tables[1:] if all_tables else self._class_tables)]
        )

    def to_dataframe(self) -> "pd.DataFrame":
        """Return the lines of its CSV, which has each dataset's score if there are several."""
        import pandas as pd

        return pd.DataFrame(self._lines)

    @property
    def _lines(self) -> list[dict[str, Any]]:
        if self.by_class:
            return as_data.class_lines(self.leaderboard.rows)
        return as_data.row_lines(self)

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data, with the keys that docs/comparing.md lists."""
        return as_data.as_json(self, self.by_class) | {"summary": self.summary}

    def to_csv(self) -> str:
        """Return a line for each row or, if it is by class, for each row and class."""
        return as_data.csv_text(self._lines)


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
