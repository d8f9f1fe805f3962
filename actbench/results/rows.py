"""Runs gathered into rows, and ranked on the splits that all the rows share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from actbench._utils.progress import ranges_text
from actbench.errors import InputError, abbreviate, option
from actbench.metrics.base import TOP1, Metric
from actbench.metrics.row import Row
from actbench.protocols.registry import protocol_of, split_title
from actbench.runs.record import Run


def splits_text(row: Row) -> str:
    """Return a row's splits in words, such as "splits 1-3"."""
    noun = protocol_of(row.record).split_noun
    if len(row.splits) > 1:
        noun += "s"
    text = f"{noun} {ranges_text(row.splits)}"
    return f"{text}, pooled" if row.pooled else text


def suffixed_name(run: Run) -> str:
    """Return a name that only this run's row has."""
    return f"{run.name}@{run.record.config.key[:6]}"


def row_names(run: Run) -> set[str]:
    """Return every name by which a user can ask for a run's row."""
    return {run.name, suffixed_name(run), run.record.name, run.record.config.method}


def make_rows(runs: Sequence[Run]) -> list[Row]:
    """Gather runs into rows. Rows that would share a name get a suffix from their keys."""
    by_key: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_key[run.record.config.key].append(run)
    tables = defaultdict(list)
    for group in by_key.values():
        first = group[0]
        tables[first.dataset, protocol_of(first.record).full_name].append(
            Row(first.name, tuple(group))
        )
    return [row for rows in tables.values() for row in _told_apart(rows)]


def _told_apart(rows: Sequence[Row]) -> Iterator[Row]:
    """Yield the rows of one dataset and protocol, each with its version and a name of its own."""
    name_counts = Counter(row.name for row in rows)
    # Rows can have one method and settings, but not the same code, weights or flow behind them.
    by_full_name = defaultdict(list)
    for row in rows:
        by_full_name[row.full_name].append(row)
    for versions in by_full_name.values():
        newest = max(versions, key=lambda row: row.finished)
        for row in versions:
            if name_counts[row.name] > 1:
                row = replace(row, name=suffixed_name(row.runs[0]))
            if len(versions) > 1:
                row = replace(row, version="newest" if row.key == newest.key else "older")
            yield row


def _splits_by_row(rows: Sequence[Row]) -> str:
    """Return the splits that each row has, in words."""
    return abbreviate((f"{row.name} has {ranges_text(row.splits)}" for row in rows), 10)


def with_splits(rows: Sequence[Row], splits: Sequence[int]) -> tuple[list[Row], list[str]]:
    """Return the rows that have all of those splits, and a note on any others."""
    complete = [row for row in rows if set(splits) <= set(row.splits)]
    lacking = [row for row in rows if not set(splits) <= set(row.splits)]
    wanted = ", ".join(map(str, splits))
    if not complete:
        raise InputError(f"Nothing has been run on split {wanted}: {_splits_by_row(rows)}.")
    note = f"Left out, for lack of split {wanted}: {_splits_by_row(lacking)}."
    return complete, [note] if lacking else []


def _check_same_videos(rows: Sequence[Row]) -> None:
    references = {run.record.split: run.record for run in rows[0].runs}
    for record in (run.record for row in rows for run in row.runs):
        reference = references[record.split]
        if (record.split_digest, len(record.ids)) != (reference.split_digest, len(reference.ids)):
            raise InputError(
                f"{record.name} and {reference.name} were scored on different videos in"
                f" {split_title(record)}. Name methods that were not."
            )


def _on_shared_splits(rows: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """Return the rows on the splits that they all have, and a note if some have more."""
    splits = sorted(set.intersection(*(set(row.splits) for row in rows)))
    if not splits:
        raise InputError(
            f"These rows share no split: {_splits_by_row(rows)}."
            f" Run the missing ones, name fewer methods, or choose one with {option('splits')}."
        )
    if all(row.splits == splits for row in rows):
        return list(rows), []
    fewest_first = _splits_by_row(sorted(rows, key=lambda row: len(row.splits)))
    note = f"Only the splits that all rows share count: {fewest_first}."
    return [row.on(set(splits)) for row in rows], [note]


def rank(
    rows: Sequence[Row], splits: Sequence[int] | None, metric: Metric = TOP1
) -> tuple[list[Row], list[str]]:
    """Return the rows, best first, on `splits` or else all that they share, and any notes."""
    if splits:
        rows, notes = with_splits(rows, splits)
        rows = [row.on(set(splits)) for row in rows]
    else:
        rows, notes = _on_shared_splits(rows)
    _check_same_videos(rows)
    scores = {row.name: row.score(metric) for row in rows}
    if unscored := [name for name, score in scores.items() if math.isnan(score)]:
        if len(unscored) == len(rows):
            raise InputError(f"None of these rows has a score by {metric.title}.")
        notes.append(f"Left out, with no score by {metric.title}: {abbreviate(unscored, 10)}.")
    for name, score in scores.items():
        if score < 0 or score > 1 + 1e-9:
            raise InputError(
                f"A metric that ranks must be a fraction from 0 to 1, but the {metric.title} of"
                f" {name} is {score:g}."
            )
    ranked = [row for row in rows if row.name not in unscored]
    return sorted(ranked, key=lambda row: (-scores[row.name], row.name)), notes
