"""What a score is worth: whether its split leaks, and whether its model uses motion."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actbench._utils.code_digest import reading_code_anew
from actbench._utils.progress import Reporter
from actbench.api.arguments import (
    PathLike,
    listed,
    map_entries,
    method_name,
    open_current,
    reporter_for,
    split_numbers_of,
    workspace_of,
)
from actbench.api.running import run
from actbench.errors import InputError, lookup
from actbench.protocols.registry import ProtocolChoice, get_protocol, protocol_of
from actbench.results.comparison import Comparison, TestName, compare
from actbench.results.rows import Row, make_rows, rank
from actbench.results.selection import DatasetRuns, Selection, find_run
from actbench.runs.record import DEFAULT_PROTOCOL
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.checks.audit.result import Audit
    from actbench.checks.diagnose.result import Diagnosis
    from actbench.datasets.dataset import Dataset
    from actbench.experiment.names import MethodChoice
    from actbench.flow.registry import FlowChoice


def _audit_lists(
    train: Path, test: Path, folders: Sequence[Path], mapping: Sequence[str], reporter: Reporter
) -> "Audit":
    """Return the audit of two lists. It leaves nothing in any workspace."""
    from actbench.cache.store import Cache
    from actbench.checks.audit.checks import check_splits
    from actbench.checks.audit.findings import Findings
    from actbench.checks.audit.lists import list_sides
    from actbench.checks.audit.result import Audit

    sides, notes = list_sides(train, test, folders, mapping, reporter)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Workspace(Path(scratch))) if folders else None
        splits = check_splits([sides], cache, reporter)
    (split,) = splits
    if not folders and split.unknown_sources == split.test_clips and not split.suspects:
        raise InputError(
            "There is nothing to check, as neither the names nor a group column give any test"
            " clip's source. Give the videos with --from."
        )
    findings = Findings(f"{train.name} and {test.name}", splits, tuple(notes))
    return Audit(findings, videos={video.id: video for video in sides.videos})


def _audit_dataset(
    dataset: "Dataset", choice: ProtocolChoice, numbers: Sequence[int] | None, reporter: Reporter
) -> "Audit":
    """Return the audit of a prepared dataset, and keep it for the report."""
    from actbench.cache.store import Cache
    from actbench.checks.audit.checks import check_splits
    from actbench.checks.audit.findings import Findings, save_findings
    from actbench.checks.audit.result import Audit
    from actbench.checks.audit.sides import dataset_sides
    from actbench.datasets.leaks import group_notes

    manifest = dataset.manifest
    workspace = dataset.cache.workspace
    protocol = get_protocol(choice)
    all_sides = dataset_sides(dataset, protocol, numbers)
    # A user's splits are folds. Published ones stand alone, and so do pairs of classes.
    pooled = manifest.own and all(protocol.dataset_split(dataset, s.number) for s in all_sides)
    is_writable = os.access(workspace.root, os.W_OK)
    with tempfile.TemporaryDirectory() as scratch:
        cache = dataset.cache if is_writable else Cache(Workspace(Path(scratch)))
        splits = check_splits(all_sides, cache, reporter, pooled)
    title = f"{manifest.title} ({', '.join(protocol.marks)})" if protocol.marks else manifest.title
    findings = Findings(title, splits, tuple(group_notes(manifest)))
    if is_writable:
        save_findings(workspace, dataset.name, manifest.digest, protocol.full_name, findings)
    else:
        reporter.note(f"{workspace.root} is read-only, so the audit is not kept for the report.")
    rows: list[Row] = []
    with suppress(InputError):  # there are no runs under it
        rows, _ = DatasetRuns.load(workspace, dataset.name).rows(Selection(protocol=protocol))
    rows = [row for row in rows if not row.runs[0].on_other_version]
    return Audit(findings, rows, {video.id: video for video in manifest.videos})


@reading_code_anew()
def audit(
    dataset: "str | Dataset | None" = None,
    protocol: ProtocolChoice | None = None,
    splits: int | Iterable[int] | str | None = None,
    *,
    train: PathLike | None = None,
    test: PathLike | None = None,
    source: PathLike | Iterable[PathLike] | None = None,
    mapping: Mapping[str, str] | Iterable[str] = (),
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> "Audit":
    """Check whether test clips share a source with training, have a copy there, or have a shortcut.

    Args:
        dataset: A prepared dataset or its name. With lists, it only gives the folders of videos.
        protocol: Default: `"official"`.
        splits: Default: all.
        train: Someone else's list of training videos, to audit in place of a dataset.
        test: Its list of test videos.
        source: The folders of the lists' videos. With none, only their names are checked.
        mapping: The role of each column of the lists that would be unclear, by its name.
        home: The workspace.
        progress: Whether to show progress on standard error.
    """
    reporter = reporter_for(progress)
    workspace = workspace_of(dataset, home)
    if not (train or test):
        if source or mapping:
            raise InputError("--from and --map go with --train and --test.")
        with workspace.using(reporter):
            opened = open_current(dataset, workspace, flow=None)
            numbers = split_numbers_of(splits)
            return _audit_dataset(opened, protocol or DEFAULT_PROTOCOL, numbers, reporter)
    if not (train and test):
        raise InputError("Give both --train and --test.")
    if protocol or splits:
        raise InputError("--train and --test give the split, so leave out --protocol and --split.")
    folders = [Path(each).expanduser() for each in listed(source)]
    if dataset:
        folders += open_current(dataset, workspace, flow=None).manifest.folders
    lists = (Path(train).expanduser(), Path(test).expanduser())
    return _audit_lists(*lists, folders, map_entries(mapping), reporter)


@reading_code_anew()
def diagnose(
    method: "MethodChoice",
    dataset: str | None = None,
    *,
    protocol: ProtocolChoice | None = None,
    split: int | None = None,
    seed: int | None = None,
    only: str | Iterable[str] | None = None,
    flow: "FlowChoice | None" = None,
    force: bool = False,
    device: str = "auto",
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> "Diagnosis":
    """Score a saved run again on altered test clips, and return how far its accuracy drops.

    Args:
        method: As for `predict`, and so are `dataset`, `protocol`, `split`, `seed` and `flow`.
        only: The names of some alterations, such as `"still"`. Default: all.
        force: Whether to score again what an earlier call has saved.
        device: As for `run`.
        home: The workspace.
        progress: Whether to show progress on standard error.
    """
    from actbench.checks.diagnose.alterations import ALTERATIONS
    from actbench.checks.diagnose.rescoring import rescore
    from actbench.checks.diagnose.result import Diagnosis
    from actbench.datasets.flows import computed_flow
    from actbench.methods.base import Context
    from actbench.parallel.devices import check_device

    check_device(device)
    names = list(dict.fromkeys(name.strip().lower() for name in listed(only))) or list(ALTERATIONS)
    for name in names:
        lookup(ALTERATIONS, name, "alteration")
    workspace = Workspace.locate(home)
    reporter = reporter_for(progress)
    wanted = Selection(dataset, [method_name(method)], split_numbers_of(split), protocol=protocol)
    _, given_flow = computed_flow(flow) if flow else (None, None)
    found = find_run(workspace, wanted, seed)
    with workspace.using(reporter):
        context = Context(found.record.seed, device, reporter)
        predictions = rescore(workspace, found, names, context, given_flow, force)
    return Diagnosis(found, predictions.labels)


@reading_code_anew()
def compare_on_hard_clips(
    methods: "MethodChoice | Iterable[MethodChoice] | None" = None,
    dataset: str | None = None,
    *,
    protocol: ProtocolChoice | None = None,
    splits: int | Iterable[int] | str | None = None,
    backbone: Any = None,
    test: TestName = "paired",
    device: str = "auto",
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> Comparison:
    """Rank and test saved runs on the test clips that a probe on one frame gets wrong.

    Args:
        methods: As for `load_results`, and so are `dataset`, `protocol` and `splits`.
        backbone: The probe's, which is run if it has not been. Default: that of `probe`.
        test: As for `Results.compare`.
        device: As for `run`.
        home: The workspace.
        progress: Whether to show progress on standard error.
    """
    from actbench.checks.audit.hard_clips import hard_leaderboard

    workspace = Workspace.locate(home)
    wanted = Selection(dataset, list(map(method_name, listed(methods))), protocol=protocol)
    rows, _ = DatasetRuns.load(workspace, wanted.dataset_name).rows(wanted)
    rows, notes = rank(rows, split_numbers_of(splits))
    record = rows[0].record
    if rows[0].runs[0].on_other_version or record.supports:
        raise InputError(
            "Ranking on hard clips needs runs on the videos now prepared,"
            " under a protocol that tests each once."
        )
    probe = run(
        "probe",
        record.config.dataset,
        protocol or protocol_of(record),
        rows[0].splits,
        settings={"frames": 1} | ({} if backbone is None else {"backbone": backbone}),
        device=device,
        home=workspace.root,
        progress=progress,
    )
    leaderboard = hard_leaderboard(rows, *make_rows(probe.runs))
    if methods:  # as in `compare`, a control is tested when it is named
        entries = [replace(entry, tested=True) for entry in leaderboard.entries]
        leaderboard = replace(leaderboard, entries=entries)
    return compare(replace(leaderboard, notes=notes + leaderboard.notes), test)
