"""Saved runs on only some of their test videos."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import compress

from actbench.results.rows import Row
from actbench.runs.record import Run


def _run_on(run: Run, ids: Container[str]) -> Run:
    record = run.record
    kept = [video_id in ids for video_id in record.ids]
    record = replace(
        record,
        ids=tuple(compress(record.ids, kept)),
        labels=tuple(compress(record.labels, kept)),
        groups=tuple(compress(record.groups, kept)),
        supports=tuple(compress(record.supports, kept)),
    )
    return replace(run, record=record, scores=run.scores[kept])


def rows_on(rows: Sequence[Row], ids: Mapping[int, Container[str]]) -> list[Row]:
    """Return the rows on those videos of each split. A row that is left with none is left out."""
    narrowed = []
    for row in rows:
        runs = (_run_on(run, ids.get(run.record.split, ())) for run in row.runs)
        narrowed.append(replace(row, runs=tuple(run for run in runs if run.record.ids)))
    return [row for row in narrowed if row.runs]
