"""How long jobs speak to whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Says nothing. The command line has a subclass that prints."""

    def note(self, message: str) -> None:
        """Tell the user one thing."""

    @contextmanager
    def bar(self, title: str, total: int) -> Iterator[Callable[[str], None]]:
        """Yield a function to call after each of `total` steps, with a word on its state."""
        yield lambda state: None


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
