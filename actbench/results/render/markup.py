"""Moved to actbench.results.render.formats."""

from actbench.results.render.formats import as_latex, as_markdown, header_text, one_line

__all__ = ["as_latex", "as_markdown", "header_text", "one_line"]
