"""What all results that print as tables share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from actbench._utils.text_table import Table
from actbench.results.render.formats import as_html, as_text
from actbench.results.render.markup import as_latex, as_markdown


class Printable(ABC):
    """Prints its `tables` and `notes` as its command does, and renders them in a notebook."""

    if TYPE_CHECKING:  # a subclass may make either a field

        @property
        def tables(self) -> Sequence[Table]: ...

        @property
        def notes(self) -> Sequence[str]: ...

    @property
    def closing(self) -> Sequence[str]:
        """The paragraphs that follow its tables."""
        return self.notes

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return what `--format json` prints."""

    @abstractmethod
    def to_csv(self) -> str:
        """Return what `--format csv` prints."""

    def to_markdown(self) -> str:
        """Return what `--format md` prints."""
        return as_markdown(self.tables, self.closing)

    def to_latex(self) -> str:
        """Return what `--format latex` prints."""
        return as_latex(self.tables, self.closing)

    def __repr__(self) -> str:
        return as_text(self.tables, self.closing)

    def _repr_html_(self) -> str:
        return as_html(self.tables, self.closing)
