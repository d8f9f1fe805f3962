"""Runs every check of an audit, on a prepared dataset or on two lists."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.cache.store import Cache
from actbench.checks.audit.duplicates import DuplicateFinder
from actbench.checks.audit.findings import Findings, SplitFindings, Suspect, save_findings
from actbench.checks.audit.result import Audit
from actbench.checks.audit.shortcuts import clip_properties, find_shortcuts
from actbench.checks.audit.splits import (
    AuditClip,
    AuditFold,
    AuditSplit,
    dataset_splits,
    split_of_lists,
)
from actbench.datasets.dataset import Dataset
from actbench.datasets.leaks import group_notes
from actbench.errors import InputError, option
from actbench.metrics.row import Row
from actbench.protocols.base import Protocol
from actbench.results.selection import DatasetRuns, Selection
from actbench.workspace import Workspace


def audit_dataset(
    dataset: Dataset, protocol: Protocol, numbers: Sequence[int] | None, reporter: Reporter
) -> Audit:
    """Return the audit of those splits of a dataset, or of all, and keep it for the report."""
    manifest = dataset.manifest
    workspace = dataset.cache.workspace
    splits = dataset_splits(dataset, protocol, numbers)
    # A user's splits are folds. Published ones stand alone, and so do pairs of classes.
    pooled = manifest.own and all(protocol.dataset_split(dataset, split.number) for split in splits)
    is_writable = os.access(workspace.root, os.W_OK)
    with tempfile.TemporaryDirectory() as scratch:
        cache = dataset.cache if is_writable else Cache(Workspace(Path(scratch)))
        found = _check_videos(splits, cache, reporter, pooled)
    title = f"{manifest.title} ({', '.join(protocol.marks)})" if protocol.marks else manifest.title
    findings = Findings(title, found, tuple(group_notes(manifest)))
    if is_writable:
        save_findings(workspace, dataset.name, manifest.digest, protocol.full_name, findings)
    else:
        reporter.note(f"{workspace.root} is read-only, so the audit is not kept for the report.")
    rows: list[Row] = []
    with suppress(InputError):  # there are no runs under it
        rows, _ = DatasetRuns.load(workspace, dataset.name).rows(Selection(protocol=protocol))
    rows = [row for row in rows if not row.runs[0].on_other_version]
    return Audit(findings, rows, {video.id: video for video in manifest.videos})


def audit_lists(
    train: Path, test: Path, folders: Sequence[Path], mapping: Sequence[str], reporter: Reporter
) -> Audit:
    """Return the audit of two lists, with any videos in `folders`. It writes to no workspace."""
    split, notes = split_of_lists(train, test, folders, mapping, reporter)
    if folders:
        with tempfile.TemporaryDirectory() as scratch:
            (found,) = _check_videos([split], Cache(Workspace(Path(scratch))), reporter)
    else:
        found = _check_sources(split)
        if found.unknown_sources == found.test_clips and not found.suspects:
            raise InputError(
                "There is nothing to check, as neither the names nor a group column give any test"
                f" clip's source. Give the videos with {option('source')}."
            )
    findings = Findings(f"{train.name} and {test.name}", (found,), tuple(notes))
    return Audit(findings, videos={video.id: video for video in split.videos})


def _sources(clip: AuditClip) -> tuple[str, ...]:
    """Return its sources. Its own name is one, as two lists may both have a file."""
    return (*clip.sources, clip.name)


def _shared_sources(fold: AuditFold) -> Iterator[tuple[bool, Suspect]]:
    """Yield each test clip whose source is trained on, after whether that is in its own class."""
    in_class = {key: clip for clip in fold.train for key in product(_sources(clip), clip.labels)}
    in_any = {source: clip for (source, _), clip in in_class.items()}
    for clip in fold.test:
        same = [source for source in _sources(clip) if (source, clip.label) in in_class]
        other = [source for source in _sources(clip) if source in in_any]
        if same:
            yield True, Suspect(clip.name, in_class[same[0], clip.label].name, source=same[0])
        elif other:
            yield False, Suspect(clip.name, in_any[other[0]].name, source=other[0])


def _check_sources(split: AuditSplit) -> SplitFindings:
    """Return the findings that need no video."""
    tested = [clip for fold in split.folds for clip in fold.test]
    shared = [pair for fold in split.folds for pair in _shared_sources(fold)]
    return SplitFindings(
        number=split.number,
        title=split.title,
        test_clips=len(tested),
        unknown_sources=sum(not clip.sources for clip in tested),
        same_class=tuple(suspect for is_same, suspect in shared if is_same),
        other_class=tuple(suspect for is_same, suspect in shared if not is_same),
    )


def _check_content(split: AuditSplit, finder: DuplicateFinder) -> SplitFindings:
    """Return the findings on sources, near-duplicates and views."""
    by_fold = [finder.find(fold) for fold in split.folds]
    return replace(
        _check_sources(split),
        duplicates=tuple(suspect for duplicates, _ in by_fold for suspect in duplicates),
        same_view=tuple(suspect for _, same_view in by_fold for suspect in same_view),
    )


def _check_videos(
    splits: Sequence[AuditSplit], cache: Cache, reporter: Reporter, pooled: bool = False
) -> tuple[SplitFindings, ...]:
    """Return all findings on each split.

    If `pooled`, the splits are folds of one cross-validation, whose shortcuts are tested together.
    """
    videos = list({video.sha256: video for split in splits for video in split.videos}.values())
    all_folds = [fold for split in splits for fold in split.folds]
    finder = DuplicateFinder(videos, all_folds, cache, reporter)
    properties = clip_properties(videos, reporter)
    findings = []
    with reporter.bar("near-duplicates", len(splits)) as advance:
        for pool in [splits] if pooled else [[split] for split in splits]:
            folds = [fold for split in pool for fold in split.folds]
            majority, shortcuts = find_shortcuts(folds, properties)
            numbers = tuple(split.number for split in pool) if len(pool) > 1 else ()
            for split in pool:
                found = _check_content(split, finder)
                findings.append(
                    replace(found, majority=majority, shortcuts=shortcuts, pooled=numbers)
                )
                advance()
    return tuple(findings)
