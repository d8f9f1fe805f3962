"""A leaderboard on the test clips that a probe on one frame gets wrong."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from actbench.checks.audit.subsets import rows_on
from actbench.errors import InputError
from actbench.results.leaderboard import Leaderboard, rows_leaderboard
from actbench.results.rows import Row, rank
from actbench.runs.record import Record


def is_one_frame_probe(record: Record) -> bool:
    parameters = record.config.parameters
    sees_one = parameters.get("frames") == 1 and parameters.get("clips", 1) == 1
    return record.config.method == "probe" and sees_one


def hard_leaderboard(rows: Sequence[Row], probe: Row) -> Leaderboard:
    """Return the leaderboard of the other rows, on the test clips that `probe` gets wrong."""
    if probe.record.supports:  # a clip is then right in one episode, and wrong in the next
        raise InputError("Ranking on hard clips needs a protocol that tests each once.")
    others = [row for row in rows if row.key != probe.key]
    others = [row.on(probe.splits) for row in others if set(row.splits) & set(probe.splits)]
    if not others:
        raise InputError(f"There is no other run on the splits of {probe.name} to rank.")
    others, notes = rank(others, None)
    runs = {run.record.split: run for run in probe.on(others[0].splits).runs}
    wrong = {split: set(compress(run.record.ids, ~run.correct)) for split, run in runs.items()}
    count = sum(map(len, wrong.values()))
    if len({g for run in runs.values() for g in compress(run.record.groups, ~run.correct)}) < 2:
        raise InputError(
            f"{probe.name} gets {count} test clips wrong, which is too few to rank on."
        )
    leaderboard = rows_leaderboard(rows_on(others, wrong))
    total = sum(len(run.record.ids) for run in runs.values())
    note = (
        f"Only the {count:,} of {total:,} test clips that {probe.name} gets wrong count."
        " A method that resembles that probe shares its mistakes, and so ranks lower."
    )
    return replace(
        leaderboard,
        title=f"{leaderboard.title}, where one frame fails",
        notes=[*notes, *leaderboard.notes, note],
    )
