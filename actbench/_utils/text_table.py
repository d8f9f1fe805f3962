"""A table of text, before it is set for a terminal, Markdown, LaTeX or a page."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]  # a line break in one is only a hint
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the later ones hold numbers
    notes: Sequence[str] = ()


def plain(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def points(fraction: float) -> str:
    return f"{100 * fraction:z.1f}"


def p_text(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else f"{p:.1e}" if p > 1e-99 else "<1e-99"
