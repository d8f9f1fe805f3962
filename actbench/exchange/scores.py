"""Saves an outside model's predictions as runs."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actbench.arrays import Array
from actbench.dataset import Dataset
from actbench.errors import InputError, some
from actbench.evaluation.runs import Provenance, Run, Setup, timestamp
from actbench.evaluation.trials import Trial, split_trials
from actbench.exchange.naming import Ids
from actbench.exchange.score_file import Scored, read_scores
from actbench.progress import Reporter, counted

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Outsider:
    name: str
    seed: int = 0
    pretraining: str = "unknown"
    seconds: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < len(self.name.strip()) <= _LONGEST_NAME or not self.name.isprintable():
            raise InputError(f"A name is 1 to {_LONGEST_NAME} printable characters. Give --name.")


def _by_id(
    dataset: Dataset, rows: Sequence[Scored], path: Path, reporter: Reporter
) -> dict[str, Array]:
    left_out = {*dataset.manifest.absent, *(each.video.id for each in dataset.manifest.excluded)}
    ids, unknown = Ids([*dataset.videos, *left_out]), []
    found: dict[str, Scored] = {}
    for row in rows:
        if len(fitting := ids.fitting(row.video)) > 1:
            raise InputError(f"{path}, line {row.line}: {row.video} fits {some(sorted(fitting))}.")
        if not fitting:
            unknown.append(f"{row.video!r} (line {row.line})")
        elif (first := found.setdefault(min(fitting), row)) is not row:
            raise InputError(
                f"{path} has {row.video} on lines {first.line} and {row.line}."
                " For several splits, add a column named split."
            )
    if unknown:
        raise InputError(
            f"{path} has {counted(len(unknown), 'video')} unknown to {dataset.name}:"
            f" {some(unknown, 10)}."
        )
    if spare := left_out.intersection(found):
        reporter.note(
            f"Passing over {counted(len(spare), 'video')} that {dataset.manifest.title} lacks."
        )
    return {video_id: row.probabilities for video_id, row in found.items() if video_id not in spare}


def _trial(dataset: Dataset, scores: Mapping[str, Array], split: int | None, path: Path) -> Trial:
    """That of the given split, or else of the one whose test videos are nearest to these."""
    if split is None:
        split = min(dataset.splits, key=lambda k: len(scores.keys() ^ dataset.splits[k].test))
    (trial,) = split_trials(dataset, [split], validation=False)
    faults = [
        f"{verb} {counted(len(ids), kind)}{which}: {some(sorted(ids), 10)}."
        for verb, kind, which, ids in (
            ("It lacks", "test video", "", set(trial.ids) - scores.keys()),
            ("It has", "video", " that the split does not test on", scores.keys() - trial.ids),
        )
        if ids
    ]
    if faults:
        raise InputError(
            " ".join([f"{path} does not fit split {split} of {dataset.name}.", *faults])
        )
    return trial


def _runs(
    dataset: Dataset, path: Path, who: Outsider, split: int | None, reporter: Reporter
) -> list[Run]:
    by_split = defaultdict(list)
    for row in read_scores(path, dataset.classes):
        if None in (split, row.split) or split == row.split:
            by_split[split if row.split is None else row.split].append(row)
    if not by_split:
        raise InputError(f"{path} has no line for split {split}.")
    setup = Setup(dataset.name, dataset.manifest.digest, who.name, 1, None, {}, {}, imported=True)
    now = timestamp()
    made, runs = Provenance(None, who.pretraining, "unknown", who.seconds, now, {}), []
    for number, rows in by_split.items():
        trial = _trial(dataset, scores := _by_id(dataset, rows, path, reporter), number, path)
        record = trial.record(setup, f"{who.name}[imported]", False, who.seed, made)
        runs.append(Run(record, np.array([scores[each] for each in trial.ids], np.float32)))
    return runs


def import_scores(
    dataset: Dataset,
    path: Path,
    who: Outsider,
    split: int | None,
    replace: bool,
    reporter: Reporter,
) -> list[Run]:
    """Nothing is saved unless the whole file is right."""
    workspace, runs = dataset.cache.workspace, _runs(dataset, path, who, split, reporter)
    folders = [run.record.setup.folder(workspace, run.record.split, who.seed) for run in runs]
    with (
        workspace.changing(folders[0].name.rpartition("-split")[0], reporter),
        workspace.staging() as spare,
    ):
        for run, folder in zip(runs, folders, strict=True):
            if (
                folder.exists()
                and not replace
                and not np.array_equal(Run.load(folder).scores, run.scores)
            ):
                raise InputError(
                    f"{run.record.name} has other scores for split {run.record.split} and seed"
                    f" {who.seed}. Give another --name or --seed, or --replace."
                )
        for run, folder in zip(runs, folders, strict=True):
            if folder.exists() and replace:
                shutil.move(folder, spare)
            run.save(workspace)
    return runs
