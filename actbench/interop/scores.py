"""Matches an outside model's predictions to a dataset's videos and splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter, counted
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, lookup, some
from actbench.experiment.imported import Outsider, save_imported
from actbench.experiment.runs import Run
from actbench.interop.score_file import Scored, read_scores
from actbench.interop.video_ids import Ids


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


def _split_number(
    dataset: Dataset, scores: Mapping[str, Array], split: int | None, path: Path
) -> int:
    """Return the given split, or else the one whose test videos are nearest to these."""
    if split is None:
        split = min(dataset.splits, key=lambda k: len(scores.keys() ^ dataset.splits[k].test))
    tested = set(
        lookup({str(k): each for k, each in dataset.splits.items()}, str(split), "split").test
    )
    faults = [
        f"{verb} {counted(len(ids), kind)}{which}: {some(sorted(ids), 10)}."
        for verb, kind, which, ids in (
            ("It lacks", "test video", "", tested - scores.keys()),
            ("It has", "video", " that the split does not test on", scores.keys() - tested),
        )
        if ids
    ]
    if faults:
        raise InputError(
            " ".join([f"{path} does not fit split {split} of {dataset.name}.", *faults])
        )
    return split


def import_scores(
    dataset: Dataset,
    path: Path,
    who: Outsider,
    split: int | None,
    replace: bool,
    reporter: Reporter,
) -> list[Run]:
    """Save a file's predictions as one run a split. Nothing is saved unless all of it is right."""
    by_split = defaultdict(list)
    for row in read_scores(path, dataset.classes):
        if None in (split, row.split) or split == row.split:
            by_split[split if row.split is None else row.split].append(row)
    if not by_split:
        raise InputError(f"{path} has no line for split {split}.")
    matched = {}
    for number, rows in by_split.items():
        scores = _by_id(dataset, rows, path, reporter)
        matched[_split_number(dataset, scores, number, path)] = scores
    return save_imported(dataset, who, matched, replace, reporter)
