"""Saves an outside model's predictions as runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter, pluralise
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, abbreviate, lookup
from actbench.experiment.splits import base_config, checked_splits
from actbench.experiment.variants import Imported
from actbench.protocols.registry import get_protocol
from actbench.readers.scores.score_file import Scored, read_scores
from actbench.readers.video_ids import Ids
from actbench.runs.files import MODEL, read_run
from actbench.runs.record import DEFAULT_PROTOCOL, Provenance, Run, timestamp
from actbench.runs.store import folder_of, refresh_fusions, run_folders, save_runs

MAX_NAME_LENGTH = 100


def check_row_name(name: str, remedy: str = "") -> None:
    """Raise unless a text can name a row."""
    if not 0 < len(name.strip()) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"A name is 1 to {MAX_NAME_LENGTH} printable characters. {remedy}".strip())


@dataclass(frozen=True)
class ImportedModel:
    """What the user says about the model whose predictions are imported."""

    name: str
    seed: int = 0
    pretraining: str = "unknown"
    seconds: float = 0.0

    def __post_init__(self) -> None:
        check_row_name(self.name, "Give --name.")


def imported_names(dataset: Dataset) -> set[str]:
    """Return the names under which scores have been imported for a dataset."""
    folders = run_folders(dataset.cache.workspace.runs / dataset.name)
    one_per_row = {path.name.rpartition("-split")[0]: path for path in folders}
    configs = [read_run(p).record.config for p in one_per_row.values() if not (p / MODEL).exists()]
    return {config.method for config in configs if config.imported}


def save_imported(
    dataset: Dataset,
    who: ImportedModel,
    scores: Mapping[int, Mapping[str, Array]],
    replace: bool,
    reporter: Reporter,
) -> list[Run]:
    """Save class probabilities, given by split and then by video id, as one run a split."""
    workspace = dataset.cache.workspace
    protocol = get_protocol(DEFAULT_PROTOCOL)
    entry = Imported(who.name)
    config = entry.config(base_config(dataset, protocol), dataset.flow)
    provenance = Provenance(
        flow=None,
        pretraining=who.pretraining,
        device="unknown",
        seconds=who.seconds,
        finished=timestamp(),
        packages={},
    )
    runs = []
    for split in checked_splits(dataset, protocol, list(scores)):
        rows = [scores[split.number][each] for each in split.videos.test_ids]
        record = split.record(config, entry.row_name(), who.seed, provenance)
        runs.append(Run(record, np.array(rows, np.float32)))
    with workspace.changing(f"import-{config.key}", reporter):
        new = [run for run in runs if replace or not folder_of(workspace, run.record).exists()]
        for run in runs:
            if not any(run is each for each in new):
                saved = read_run(folder_of(workspace, run.record))
                if not np.array_equal(saved.scores, run.scores):
                    raise InputError(
                        f"{run.name} has other scores for split {run.record.split} and seed"
                        f" {who.seed}. Give another --name or --seed, or --replace."
                    )
        save_runs(workspace, new)
        refresh_fusions(workspace, dataset.name)
    return runs


def _left_out(dataset: Dataset) -> set[str]:
    return {*dataset.manifest.absent, *(each.video.id for each in dataset.manifest.excluded)}


def _by_id(
    dataset: Dataset, ids: Ids, rows: Sequence[Scored], path: Path, reporter: Reporter
) -> dict[str, Array]:
    """Return the probabilities by video id. Every row must name one video, and none twice."""
    unknown = []
    found: dict[str, Scored] = {}
    for row in rows:
        fitting = ids.fitting(row.video)
        if len(fitting) > 1:
            raise InputError(
                f"{path}, line {row.line}: {row.video} fits {abbreviate(sorted(fitting))}."
            )
        if not fitting:
            unknown.append(f"{row.video!r} (line {row.line})")
            continue
        first = found.setdefault(min(fitting), row)
        if first is not row:
            raise InputError(
                f"{path} has {row.video} on lines {first.line} and {row.line}."
                " For several splits, add a column named split."
            )
    if unknown:
        raise InputError(
            f"{path} has {pluralise(len(unknown), 'video')} unknown to {dataset.name}:"
            f" {abbreviate(unknown, 10)}."
        )
    spare = _left_out(dataset).intersection(found)
    if spare:
        reporter.note(
            f"Passing over {pluralise(len(spare), 'video')} that {dataset.manifest.title} lacks."
        )
    return {video_id: row.probabilities for video_id, row in found.items() if video_id not in spare}


def _split_number(
    dataset: Dataset, scores: Mapping[str, Array], split: int | None, path: Path
) -> int:
    """Return the given split, or else the one whose test videos are nearest to these."""
    if split is None:
        split = min(dataset.splits, key=lambda k: len(scores.keys() ^ dataset.splits[k].test))
    splits = {str(number): each for number, each in dataset.splits.items()}
    tested = set(lookup(splits, str(split), "split").test)
    lacking = sorted(tested - scores.keys())
    extra = sorted(scores.keys() - tested)
    faults = []
    if lacking:
        faults.append(
            f"It lacks {pluralise(len(lacking), 'test video')}: {abbreviate(lacking, 10)}."
        )
    if extra:
        faults.append(
            f"It has {pluralise(len(extra), 'video')} that the split does not test on:"
            f" {abbreviate(extra, 10)}."
        )
    if faults:
        raise InputError(f"{path} does not fit split {split} of {dataset.name}. {' '.join(faults)}")
    return split


def _note_ties(matched: Mapping[int, Mapping[str, Array]], reporter: Reporter) -> None:
    rows = (row for scores in matched.values() for row in scores.values())
    tied = sum(int((row == row.max()).sum() > 1) for row in rows)
    if tied:
        reporter.note(
            f"The highest score is tied for {pluralise(tied, 'video')}. The first such class"
            " counts."
        )


def import_scores(
    dataset: Dataset,
    path: Path,
    who: ImportedModel,
    split: int | None,
    replace: bool,
    reporter: Reporter,
    mapping: Sequence[str] = (),
    videos: Path | None = None,
) -> list[Run]:
    """Save a file's predictions as one run a split. Nothing is saved unless all of it is right.

    `mapping` holds each `--map NAME=ROLE`, and `videos` lists those of an array's rows.
    """
    ids = Ids([*dataset.videos, *_left_out(dataset)])

    def true_label(name: str) -> int | None:
        fitting = ids.fitting(name)
        video = dataset.videos.get(min(fitting)) if len(fitting) == 1 else None
        return None if video is None else video.label

    rows, notes = read_scores(path, dataset.classes, true_label, mapping, videos)
    by_split = defaultdict(list)
    for row in rows:
        if row.split is None:
            by_split[split].append(row)
        elif split in (None, row.split):
            by_split[row.split].append(row)
    if not by_split:
        raise InputError(f"{path} has no line for split {split}.")
    matched = {}
    for number, split_rows in by_split.items():
        scores = _by_id(dataset, ids, split_rows, path, reporter)
        number = _split_number(dataset, scores, number, path)
        if number in matched:
            raise InputError(f"{path} has split {number} twice. Give every line a split's number.")
        matched[number] = scores
    other_splits = len(rows) - sum(map(len, by_split.values()))
    if other_splits:
        notes.append(f"Unused: {pluralise(other_splits, 'line')} of other splits.")
    for note in notes:
        reporter.note(note)
    _note_ties(matched, reporter)
    return save_imported(dataset, who, matched, replace, reporter)
