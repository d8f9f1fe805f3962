"""From a dataset's name, or a catalogue of its files, to a prepared dataset."""

import shutil
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter, pluralise
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.store import Cache
from actbench.cache.zarr_reader import array_faults
from actbench.datasets.build_manifest import build_manifest, leave_out, with_groups
from actbench.datasets.catalogue import Catalogue
from actbench.datasets.changes import change_notes
from actbench.datasets.download.unpacked import Unpacked
from actbench.datasets.flows import (
    RecordedFlow,
    check_not_imported,
    computed_flow,
    prepared_flow,
    sized_name,
    split_size,
)
from actbench.datasets.folds import FOLDS
from actbench.datasets.leaks import conflicting_labels, find_leaks, group_notes, validation_leaks
from actbench.datasets.locate import DatasetSource, check_name, locate
from actbench.datasets.manifest import Manifest, Video, find_manifest
from actbench.datasets.rates import parse_fps, rate_notes
from actbench.datasets.repair import load_suspects, save_suspects
from actbench.datasets.saved_labels import check_new, save_labels
from actbench.errors import InputError, abbreviate
from actbench.flow.encodings import get_encoding
from actbench.flow.estimator import FlowEstimator
from actbench.flow.presets import DEFAULT_PRESET, NO_FLOW, PRESETS
from actbench.flow.registry import FlowChoice
from actbench.migrations.review import review
from actbench.parallel.cluster import Cluster
from actbench.parallel.devices import check_device
from actbench.parallel.shard import Shard
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Flow, FrameCount
from actbench.representations.signatures import Signature
from actbench.workspace import Workspace

_CONFLICTS_SHOWN = 10

BadVideos = list[tuple[Video, str]]  # each with its cause


@dataclass(frozen=True)
class Options:
    """The choices of `prepare`. A mistake in them is raised at once, before any download."""

    preset: FlowChoice | None = None  # None is the last one
    encodings: Sequence[str] | None = None  # None is the last ones, if the preset is the same
    device: str = "auto"
    workers: int | None = None
    partial: bool = False
    skip_bad: bool = False
    cluster: Cluster | None = None
    shard: Shard | None = None
    fps: float | str | None = None  # a rate, auto or native. None is the last one, or else auto
    save_labels: Path | None = None
    size_px: int | None = None  # the short side of the flow

    def __post_init__(self) -> None:
        check_device(self.device)
        for name in self.encodings or ():
            get_encoding(name)
        if self.fps is not None:
            parse_fps(self.fps)
        if self.save_labels:
            check_new(self.save_labels)
        if self.size_px is not None:
            sized_name(DEFAULT_PRESET, self.size_px)
        _ = self.flow

    @cached_property
    def flow(self) -> tuple[str, Flow] | None:
        """The full name and the flow that was chosen, whose estimator has passed its check."""
        if not self.preset or self.preset == NO_FLOW:
            return None
        name, flow = computed_flow(self.preset, self.size_px)
        if isinstance(flow.preset, FlowEstimator):
            flow.preset.check()
        return name, flow


@dataclass(frozen=True)
class _Plan:
    """A saved manifest, and what is needed to finish it."""

    manifest: Manifest
    whole: Manifest  # with the bad videos too
    causes: dict[str, str]  # of the videos that stay left out, by SHA-256
    earlier_flows: tuple[str, ...]
    before: Manifest | None


def _refuse_missing(manifest: Manifest, accepted: Sequence[str], partial: bool) -> None:
    """Raise an InputError for absent videos that the user has not accepted, now or before."""
    missing = sorted(set(manifest.absent).difference(accepted))
    if not missing or (partial and manifest.videos):
        return
    remedy = "Add their folder with --from, or accept a subset with --partial."
    if not manifest.videos:
        remedy = "Paths in the labels must start below the --from folder."
    elif manifest.own and not manifest.origin.labels:
        remedy = (
            "Put them back, accept a subset with --partial,"
            " or prepare the folder under a new name, which reuses the cache."
        )
    raise InputError(
        f"{len(missing):,} of {manifest.name}'s {len(manifest.videos) + len(manifest.absent):,}"
        f" videos are not in {abbreviate(map(str, manifest.folders))}: {abbreviate(missing, 5)}."
        f" {remedy}"
    )


def _with_choices(manifest: Manifest, before: Manifest | None, options: Options) -> Manifest:
    """Return the manifest with the preset and encodings that were chosen, now or last time."""
    preset = before.preset if before else DEFAULT_PRESET
    if options.flow:
        preset, _ = options.flow
    elif options.preset:
        preset = NO_FLOW
    if options.size_px is not None:
        if preset == NO_FLOW:
            raise InputError("--size is the size of the flow. Choose a preset with --flow.")
        preset = sized_name(split_size(preset)[0], options.size_px)
    last = before.encodings if before and before.preset == preset else ()
    encodings = last if options.encodings is None else tuple(options.encodings)
    if encodings and preset == NO_FLOW:
        raise InputError("--encode needs flow. Choose a preset with --flow.")
    definitions = before.flow_definitions if before else {}
    return replace(manifest, preset=preset, encodings=encodings, flow_definitions=definitions)


def _drop_damaged(workspace: Workspace, suspects: set[Path]) -> None:
    """Delete those of the suspects that are cached arrays and are damaged."""
    for path in suspects:
        is_array = path.parent.parent.parent == workspace.cache and path.suffix == ".zarr"
        if is_array and path.is_dir() and array_faults(path):
            shutil.rmtree(path)


def _begin(
    workspace: Workspace,
    catalogue: Catalogue,
    before: Manifest | None,
    options: Options,
    reporter: Reporter,
    *,
    as_before: bool,
) -> _Plan:
    """Check the files and save their manifest, so that a killed command can be resumed."""
    if options.save_labels and not catalogue.own:
        raise InputError(f"{catalogue.name} has its own lists, so leave out --save-labels.")
    suspects = load_suspects(workspace, catalogue.name)
    fps = None if options.fps is None else parse_fps(options.fps)
    whole = build_manifest(catalogue, before, suspects, reporter, fps)
    whole = _with_choices(whole, before, options)
    check_not_imported(workspace, whole.name, whole.preset)
    _refuse_missing(whole, before.absent if before and as_before else (), options.partial)
    whole = review(workspace, whole, reporter)
    earlier_flows = (*before.flows, *before.pending_flows) if before else ()
    causes = {}
    if before and (as_before or options.skip_bad):
        causes = {each.video.sha256: each.cause for each in before.excluded}
    manifest = leave_out(whole, causes)
    # While nothing is new, its flows are whole and the dataset stays usable.
    if before and all(video.frames for video in manifest.videos):
        manifest = replace(manifest, flows=before.flows, pending_flows=before.pending_flows)
    else:
        manifest = replace(manifest, pending_flows=earlier_flows)
    if manifest != before:
        manifest.save(workspace)
    _drop_damaged(workspace, suspects)
    if suspects:
        save_suspects(workspace, catalogue.name, set())
    return _Plan(manifest, whole, causes, earlier_flows, before)


def _chosen(manifest: Manifest, options: Options) -> list[Representation]:
    """Return the representations that the manifest's preset and encodings ask for."""
    if manifest.preset == NO_FLOW:
        return [FrameCount()]
    flow = (
        options.flow[1]
        if options.flow
        else prepared_flow(manifest.flow_definitions, manifest.preset)
    )
    return [flow, *(Encoded(flow, get_encoding(name)) for name in manifest.encodings)]


def _other_flows(plan: _Plan) -> list[Representation]:
    """Return the earlier flows, which new videos need too, or the default flow would change."""
    manifest = plan.manifest
    presets = manifest.flows if manifest.preset == NO_FLOW else plan.earlier_flows
    flows = [
        prepared_flow(manifest.flow_definitions, preset)
        for preset in presets
        if preset != manifest.preset
    ]
    return [flow for flow in flows if not isinstance(flow, RecordedFlow)]


def _build_chosen(
    cache: Cache, manifest: Manifest, videos: Sequence[Video], options: Options, reporter: Reporter
) -> BadVideos:
    """Cache what was asked for. Bad videos are an error, unless they may be skipped."""
    wanted = _chosen(manifest, options)
    if manifest.group_source == "pending" and any(video.reading.segment for video in videos):
        wanted.append(Signature())  # in the same pass over each long file
    bad = build(
        cache,
        wanted,
        videos,
        reporter,
        device=options.device,
        workers=options.workers,
        cluster=options.cluster,
    )
    if bad and len(bad) == len(videos) and not options.shard:
        raise bad_videos_error(bad, len(videos), "No video is left to use.")
    if bad and not options.skip_bad:
        remedy = "Replace those files and prepare it again, or leave them out with --skip-bad."
        raise bad_videos_error(bad, len(videos), remedy)
    return bad


def _build_extras(
    cache: Cache,
    extras: Sequence[Representation],
    videos: Sequence[Video],
    options: Options,
    reporter: Reporter,
) -> None:
    """Cache more representations of videos that have been decoded once already."""
    device = "cpu" if options.device == "cpu" else "auto"  # some have no GPU solver
    for extra in extras:
        bad = build(
            cache,
            [extra],
            videos,
            reporter,
            device=device,
            workers=options.workers,
            cluster=options.cluster,
        )
        if bad:
            raise bad_videos_error(bad, len(videos), "Replace those files and prepare it again.")


def _with_found_groups(whole: Manifest, cache: Cache, bad: Container[str]) -> Manifest:
    """Return the manifest with groups found from the names and the cached signatures."""
    from actbench.datasets.groups import find_groups  # SciPy is slow to load

    signature = Signature()

    def read(video: Video) -> Array | None:
        return None if video.sha256 in bad else cache.read(signature, video.sha256)

    found = find_groups(whole.videos, read)
    return replace(
        with_groups(whole, found.groups),
        group_source=found.source,
        fixed_camera_videos=found.fixed_camera_videos,
    )


def _with_cached(
    manifest: Manifest, cache: Cache, earlier_flows: Sequence[str], options: Options
) -> Manifest:
    """Return the manifest with each video's frame count, and the presets that all videos have."""
    first = _chosen(manifest, options)[0]
    known: dict[str, Representation] = {
        name: prepared_flow(manifest.flow_definitions, name) for name in earlier_flows
    }
    if manifest.preset != NO_FLOW:
        known[manifest.preset] = first

    def is_cached(preset: str) -> bool:
        return all(cache.has(known[preset], video.sha256) for video in manifest.videos)

    def with_frames(video: Video) -> Video:
        if video.frames:
            return video
        if manifest.preset == NO_FLOW:
            return replace(video, frames=int(cache.read(first, video.sha256).item()))
        return replace(video, frames=len(cache.open(first, video.sha256)) + 1)

    flows = tuple(name for name in known if name == manifest.preset or is_cached(name))
    return replace(
        manifest,
        videos=tuple(map(with_frames, manifest.videos)),
        flows=flows,
        pending_flows=tuple(name for name in known if name not in flows),
        flow_definitions={
            name: each.definition for name, each in known.items() if name not in PRESETS
        },
    )


def _report(manifest: Manifest, before: Manifest | None, reporter: Reporter) -> None:
    """Tell the user what was left out, resampled or changed, how it is grouped, and what leaks."""
    for each in manifest.excluded:
        reporter.note(f"Left out {each.video.place}: {each.cause}.")
    if not manifest.own:
        return
    changes = change_notes(before, manifest) if before else []
    for note in (*rate_notes(manifest), *group_notes(manifest), *changes):
        reporter.note(note)
    if not manifest.split_given and not all(split.test for split in manifest.splits):
        reporter.note(
            f"There are too few source groups to fill {FOLDS} folds, and `actbench run` refuses an"
            " empty one. Add recordings, or give a group column that tells apart their parts."
        )
    conflicts = conflicting_labels(manifest)
    for conflict in islice(conflicts, _CONFLICTS_SHOWN):
        reporter.note(conflict)
    if next(conflicts, None):
        reporter.note(f"`actbench verify {manifest.name}` names more such videos.")
    numbers = range(1, len(manifest.splits) + 1)
    leak = next((leak for number in numbers for leak in find_leaks(manifest, number)), None)
    if leak:
        reporter.note(f"{leak} `actbench run` refuses such a split, and `verify` names every pair.")
    leak = next((leak for number in numbers for leak in validation_leaks(manifest, number)), None)
    if leak:
        reporter.note(f"{leak} The protocol validation refuses such a split.")


def _finish(workspace: Workspace, plan: _Plan, options: Options, reporter: Reporter) -> Manifest:
    """Fill the cache, find the groups if need be, and save the finished manifest."""
    cache = Cache(workspace)
    whole = plan.whole
    videos = whole.videos if options.skip_bad else plan.manifest.videos
    bad = _build_chosen(cache, whole, videos, options, reporter)
    causes = {video.sha256: cause for video, cause in bad} if options.skip_bad else plan.causes
    good = [video for video in whole.videos if video.sha256 not in causes]
    _build_extras(cache, _other_flows(plan), good, options, reporter)
    has_recovered = any(video.sha256 in plan.causes or not video.frames for video in good)
    if whole.group_source == "pending" or (whole.groups_found and has_recovered):
        _build_extras(cache, [Signature()], good, options, reporter)
        whole = _with_found_groups(whole, cache, bad=causes)
    done = _with_cached(leave_out(whole, causes), cache, plan.earlier_flows, options)
    if done != plan.manifest:
        done.save(workspace)
    for name in done.pending_flows:
        reporter.note(f"Some videos lack {name} flow. To add it, name it with --flow.")
    _report(done, plan.before, reporter)
    if superseded := Unpacked.superseded(workspace, done):
        reporter.note(
            f"The files of {pluralise(len(superseded), 'earlier archive')} are no longer used."
            " `actbench clean unused` deletes them."
        )
    if options.save_labels:
        save_labels(done, options.save_labels)
        reporter.note(f"Saved {options.save_labels}. With --labels, it gives this dataset again.")
    return done


def prepare(
    workspace: Workspace, catalogue: Catalogue, reporter: Reporter, options: Options
) -> Manifest:
    """Cache flow, and any encodings, for every video. A second call does only what is left."""
    with workspace.changing(catalogue.name, reporter):
        before = find_manifest(workspace, catalogue.name)
        plan = _begin(workspace, catalogue, before, options, reporter, as_before=False)
        return _finish(workspace, plan, options, reporter)


def _begin_named(
    workspace: Workspace, name: str, given: DatasetSource, reporter: Reporter, options: Options
) -> _Plan:
    before = find_manifest(workspace, name)
    suspects = load_suspects(workspace, name)
    catalogue = locate(workspace, name, given, before, suspects, reporter)
    return _begin(workspace, catalogue, before, options, reporter, as_before=given.as_before)


def prepare_named(
    workspace: Workspace, name: str, given: DatasetSource, reporter: Reporter, options: Options
) -> Manifest:
    """Find a dataset's files and prepare it. With no new source, the earlier choices hold."""
    check_name(name)
    with workspace.changing(name, reporter):
        plan = _begin_named(workspace, name, given, reporter, options)
        return _finish(workspace, plan, options, reporter)


def prepare_shard(
    workspace: Workspace, name: str, given: DatasetSource, reporter: Reporter, options: Options
) -> Manifest | None:
    """Prepare one shard's videos, beside the other shards. The last to end returns the dataset."""
    assert options.shard
    check_name(name)
    with workspace.changing(name, reporter):
        plan = _begin_named(workspace, name, given, reporter, options)
    manifest = plan.manifest
    cache = Cache(workspace)
    # By content, so that a video that another command adds or leaves out moves no other.
    share = [video for video in manifest.videos if options.shard.has(int(video.file_hash, 16))]
    bad = dict(_build_chosen(cache, manifest, share, options, reporter))
    for video, cause in bad.items():
        reporter.note(f"Cannot use {video.place}: {cause}.")
    extras = _other_flows(plan)
    if manifest.group_source == "pending":
        extras.append(Signature())
    _build_extras(cache, extras, [video for video in share if video not in bad], options, reporter)
    wanted = [*_chosen(manifest, options), *extras]
    if all(cache.has(each, video.sha256) for video in manifest.videos for each in wanted):
        return prepare_named(workspace, name, given, reporter, replace(options, shard=None))
    return None
