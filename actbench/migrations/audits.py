"""Audits of format 1, which took a shared view for a copy or a source.

A later audit replaces only the splits that it checks, so a file of any format may hold such splits.
"""

from dataclasses import replace
from typing import Any

from actbench.errors import abbreviate, command


def _is_outdated(split: Any) -> bool:
    is_of_format_1 = split.duplicates is not None and split.same_view is None
    return is_of_format_1 and bool(split.suspects)


def without_outdated_splits(findings: Any) -> Any:
    """Return those of an audit's `Findings` that still hold, with a note on what is left out."""
    outdated = [split.title for split in findings.splits if _is_outdated(split)]
    if not outdated:
        return findings
    splits = tuple(split for split in findings.splits if not _is_outdated(split))
    note = (
        f"The audit of {abbreviate(outdated)} is not shown, as an earlier release made it, which"
        f" took a shared view for a copy. Run `{command('audit')}` again."
    )
    return replace(findings, splits=splits, notes=(*findings.notes, note) if splits else (note,))
