"""Finds the rows whose setting was picked by hand, on videos that they are then tested on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from actbench.errors import option
from actbench.metrics.base import TOP1, Metric
from actbench.metrics.row import PICKED, Row, has_published_splits
from actbench.protocols.registry import protocol_of
from actbench.results.rows import make_rows
from actbench.runs.record import Record, Run, RunConfig

_Source = tuple[str, str]  # ("video", its id) or ("group", its name)


def _family(record: Record) -> tuple[frozenset[str], bool]:
    """Return what rivals share: their method, or a fusion's methods, whatever its weights.

    A row that chooses inside each split owes nothing to the settings that were tried by hand.
    """
    config = record.config
    methods = frozenset(part.method for part in config.parts) or frozenset([config.method])
    return methods, bool(record.chosen)


def _sources(runs: Iterable[Run]) -> set[_Source]:
    """Return the videos that runs scored, and their source groups."""
    sources = set()
    for run in runs:
        sources |= {("video", video_id) for video_id in run.record.ids}
        sources |= {("group", group) for group in run.record.groups}
    return sources


def _is_cut_from_training(tuning: Run, run: Run) -> bool:
    """Return whether a tuning run kept to the training side of a run's published split.

    Such a split may have a source on both sides, which is the benchmark's flaw and not the user's.
    """
    seen = {*tuning.record.training_ids, *tuning.record.ids}
    return has_published_splits(run.record) and seen.isdisjoint(run.record.ids)


def _tuned_on(family: Sequence[Row], run: Run) -> bool:
    """Return whether several settings were scored for tuning on a run's test videos."""
    tested = _sources([run])
    settings = set()
    for row in (row for row in family if protocol_of(row.record).for_tuning):
        tunings = [tuning for tuning in row.runs if not _is_cut_from_training(tuning, run)]
        if not tested.isdisjoint(_sources(tunings)):
            settings.add(row.full_name)
        if len(settings) > 1:
            return True
    return False


def _wins(winner: Row, rivals: Sequence[Row], metric: Metric) -> Iterator[Run]:
    """Yield a row's runs on the splits where it beat one of its rivals, by top-1 or the metric."""
    config = winner.record.config
    won: set[int] = set()
    for rival in rivals:
        other = rival.record.config
        is_comparable = (
            other.dataset_digest == config.dataset_digest
            and other.protocol == config.protocol
            and other.recipe == config.recipe  # which is a budget, and no setting
        )
        shared = sorted(set(winner.splits).intersection(rival.splits))
        if not is_comparable or won.issuperset(shared):
            continue
        ours = winner.on(shared)
        theirs = rival.on(shared)
        leads = (ours.score(by) - theirs.score(by) for by in {TOP1, metric})
        if any(round(lead, 12) > 0 for lead in leads):
            won.update(shared)
            yield from ours.runs


class Picks:
    """What the saved runs on one dataset show of how settings were chosen."""

    def __init__(self, saved: Sequence[Run]) -> None:
        self._rows = {row.key: row for row in make_rows(saved)}
        self._families = defaultdict(list)
        for row in self._rows.values():
            self._families[_family(row.record)].append(row)

    def _with_parts(self, config: RunConfig) -> list[Row]:
        keys = [config.key, *(part.key for part in config.parts)]
        return [self._rows[key] for key in keys if key in self._rows]

    def _picked_splits(self, row: Row, shown_names: set[str], metric: Metric) -> Iterator[int]:
        for chosen in self._with_parts(row.record.config):
            family = self._families[_family(chosen.record)]
            tested = [other for other in family if not protocol_of(other.record).for_tuning]
            hidden = [other for other in tested if other.full_name not in shown_names]
            if len(tested) == len(family) and not hidden:
                continue
            same = [other for other in tested if other.full_name == chosen.full_name]
            won_on = _sources(run for winner in same for run in _wins(winner, hidden, metric))
            for run in {run.record.split: run for run in row.runs}.values():
                videos = (("video", video_id) for video_id in run.record.ids)
                if not won_on.isdisjoint(videos) or _tuned_on(family, run):
                    yield run.record.split

    def marked(
        self, rows: Sequence[Row], beside: Iterable[RunConfig] = (), metric: Metric = TOP1
    ) -> list[Row]:
        """Return rows with their `picked_splits`, when shown together and beside those others."""
        configs = [*(row.record.config for row in rows), *beside]
        shown_names = {row.full_name for config in configs for row in self._with_parts(config)}
        return [
            row
            if protocol_of(row.record).for_tuning
            else replace(
                row, picked_splits=frozenset(self._picked_splits(row, shown_names, metric))
            )
            for row in rows
        ]


def picked_notes(rows: Iterable[Row]) -> list[str]:
    """Return what the mark means, if any of the rows has it."""
    if not any(row.picked for row in rows):
        return []
    return [
        f"A row that is {PICKED} had its setting chosen on videos that it is tested on, so it may"
        " score too high. To choose inside each split, run it with"
        f" {option('settings', {'KEY': ['A', 'B']})}."
    ]
