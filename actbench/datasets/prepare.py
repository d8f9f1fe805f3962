"""From a dataset's name, or a catalogue of its files, to a prepared dataset."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.devices import check_device
from actbench._utils.progress import Reporter
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.store import Cache
from actbench.cache.zarr_reader import array_faults
from actbench.datasets.build_manifest import build_manifest, leave_out
from actbench.datasets.catalogue import Catalogue
from actbench.datasets.leaks import find_leaks
from actbench.datasets.locate import DatasetSource, check_name, locate
from actbench.datasets.manifest import Manifest, Video, find_manifest
from actbench.datasets.repair import load_suspects, save_suspects
from actbench.errors import InputError, VideoError, lookup, some
from actbench.flow.encodings import get_encoding
from actbench.flow.presets import DEFAULT_PRESET, NO_FLOW, PRESETS, get_preset
from actbench.parallel.cluster import Cluster
from actbench.parallel.shard import Shard
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Flow, FrameCount
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Options:
    preset: str | None = None  # None is the last one
    encodings: Sequence[str] | None = None  # None is the last ones, if the preset is the same
    device: str = "auto"
    workers: int | None = None
    partial: bool = False
    skip_bad: bool = False
    cluster: Cluster | None = None
    shard: Shard | None = None

    def __post_init__(self) -> None:
        """Mistakes are found before any download."""
        check_device(self.device)
        lookup({**PRESETS, NO_FLOW: None}, self.preset or DEFAULT_PRESET, "flow preset")
        for name in self.encodings or ():
            get_encoding(name)


def _refuse_missing(manifest: Manifest, accepted: Sequence[str], partial: bool) -> None:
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
        f" videos are not in {some(map(str, manifest.folders))}: {some(missing, 5)}. {remedy}"
    )


def _with_choices(manifest: Manifest, before: Manifest | None, options: Options) -> Manifest:
    preset = options.preset or (before.preset if before else DEFAULT_PRESET)
    last = before.encodings if before and before.preset == preset else ()
    encodings = last if options.encodings is None else tuple(options.encodings)
    if encodings and preset == NO_FLOW:
        raise InputError("--encode needs flow. Choose a preset with --flow.")
    return replace(manifest, preset=preset, encodings=encodings)


def _wanted(manifest: Manifest) -> list[Representation]:
    if manifest.preset == NO_FLOW:
        return [FrameCount()]
    flow = Flow(get_preset(manifest.preset))
    return [flow, *(Encoded(flow, get_encoding(name)) for name in manifest.encodings)]


def _drop_damaged(workspace: Workspace, suspects: set[Path]) -> None:
    for path in suspects:
        is_array = path.parent.parent.parent == workspace.cache and path.suffix == ".zarr"
        if is_array and path.is_dir() and array_faults(path):
            shutil.rmtree(path)


def _finished(manifest: Manifest, cache: Cache, earlier: Sequence[str]) -> Manifest:
    def is_cached(preset: str) -> bool:
        flow = Flow(PRESETS[preset])
        return all(cache.has(flow, video.sha256) for video in manifest.videos)

    def frames(video: Video) -> int:
        if manifest.preset == NO_FLOW:
            return int(cache.read(FrameCount(), video.sha256).item())
        return len(cache.open(_wanted(manifest)[0], video.sha256)) + 1

    videos = (v if v.frames else replace(v, frames=frames(v)) for v in manifest.videos)
    presets = [name for name in dict.fromkeys([*earlier, manifest.preset]) if name != NO_FLOW]
    flows = tuple(name for name in presets if name == manifest.preset or is_cached(name))
    pending = tuple(name for name in presets if name not in flows)
    return replace(manifest, videos=tuple(videos), flows=flows, pending_flows=pending)


def _note_leaks(manifest: Manifest, reporter: Reporter) -> None:
    leaks = (leak for k in range(len(manifest.splits)) for leak in find_leaks(manifest, k + 1))
    if manifest.own and (leak := next(leaks, None)):
        reporter.note(f"{leak} `actbench run` refuses such a split, and `verify` names every pair.")


@dataclass(frozen=True)
class _Plan:
    """A saved manifest, and what is needed to finish it."""

    manifest: Manifest
    whole: Manifest  # with the bad videos too
    causes: dict[str, str]  # of the videos that stay left out, by SHA-256
    earlier_flows: tuple[str, ...]


def _begin(
    workspace: Workspace,
    catalogue: Catalogue,
    before: Manifest | None,
    as_before: bool,
    options: Options,
    reporter: Reporter,
) -> _Plan:
    suspects = load_suspects(workspace, catalogue.name)
    whole = _with_choices(build_manifest(catalogue, before, suspects, reporter), before, options)
    _refuse_missing(whole, before.absent if before and as_before else (), options.partial)
    earlier = (*before.flows, *before.pending_flows) if before else ()
    whole = replace(whole, pending_flows=earlier)
    causes = {}
    if before and (as_before or options.skip_bad):
        causes = {each.video.sha256: each.cause for each in before.excluded}
    manifest = leave_out(whole, causes)
    # While nothing is new the dataset stays usable, and all of its flows are kept whole.
    if before and all(video.frames for video in manifest.videos):
        manifest = replace(manifest, flows=before.flows, pending_flows=before.pending_flows)
    if manifest != before:
        manifest.save(workspace)
    _drop_damaged(workspace, suspects)
    if suspects:
        save_suspects(workspace, catalogue.name, set())
    return _Plan(manifest, whole, causes, earlier)


def _build(
    cache: Cache,
    wanted: Sequence[Representation],
    videos: Sequence[Video],
    options: Options,
    reporter: Reporter,
) -> list[tuple[Video, str]]:
    bad = build(cache, wanted, videos, reporter, options.device, options.workers, options.cluster)
    if bad and len(bad) == len(videos) and not options.shard:
        raise bad_videos_error(bad, len(videos), "No video is left to use.")
    if bad and not options.skip_bad:
        remedy = "Replace those files and prepare it again, or leave them out with --skip-bad."
        raise bad_videos_error(bad, len(videos), remedy)
    return bad


def _finish(workspace: Workspace, plan: _Plan, options: Options, reporter: Reporter) -> Manifest:
    cache, manifest = Cache(workspace), plan.manifest
    videos = plan.whole.videos if options.skip_bad else manifest.videos
    bad = _build(cache, _wanted(manifest), videos, options, reporter)
    done = leave_out(
        plan.whole, {v.sha256: cause for v, cause in bad} if options.skip_bad else plan.causes
    )
    for preset in manifest.flows if manifest.preset == NO_FLOW else plan.earlier_flows:
        if preset != done.preset:
            device = "cpu" if options.device == "cpu" else "auto"  # some have no GPU solver
            build(
                cache,
                [Flow(PRESETS[preset])],
                done.videos,
                reporter,
                device,
                options.workers,
                options.cluster,
            )
    if (done := _finished(done, cache, plan.earlier_flows)) != manifest:
        done.save(workspace)
    for each in done.excluded:
        reporter.note(f"Left out {each.video.path}: {each.cause}.")
    _note_leaks(done, reporter)
    return done


def prepare(
    workspace: Workspace, catalogue: Catalogue, reporter: Reporter, options: Options
) -> Manifest:
    """Cache flow, and any encodings, for every video. A second call does only what is left."""
    with workspace.changing(catalogue.name, reporter):
        before = find_manifest(workspace, catalogue.name)
        plan = _begin(workspace, catalogue, before, False, options, reporter)
        return _finish(workspace, plan, options, reporter)


def _begin_named(
    workspace: Workspace, name: str, given: DatasetSource, reporter: Reporter, options: Options
) -> _Plan:
    before, suspects = find_manifest(workspace, name), load_suspects(workspace, name)
    catalogue = locate(workspace, name, given, before, suspects, reporter)
    return _begin(workspace, catalogue, before, given.as_before, options, reporter)


def prepare_named(
    workspace: Workspace, name: str, given: DatasetSource, reporter: Reporter, options: Options
) -> Manifest:
    """The same, after finding the files. With no new whereabouts, earlier choices hold."""
    check_name(name)
    with workspace.changing(name, reporter):
        plan = _begin_named(workspace, name, given, reporter, options)
        return _finish(workspace, plan, options, reporter)


def prepare_shard(
    workspace: Workspace, name: str, given: DatasetSource, reporter: Reporter, options: Options
) -> Manifest | None:
    """Only the shard's videos, beside the other shards. The last to end returns the dataset."""
    assert options.shard
    check_name(name)
    with workspace.changing(name, reporter):
        manifest = _begin_named(workspace, name, given, reporter, options).manifest
    cache, wanted = Cache(workspace), _wanted(manifest)
    # By content, so that a video that another command adds or leaves out moves no other.
    own = [v for v in manifest.videos if options.shard.has(int(v.sha256, 16))]
    for video, cause in _build(cache, wanted, own, options, reporter):
        reporter.note(str(VideoError(video.path, cause)))
    if all(cache.has(each, video.sha256) for video in manifest.videos for each in wanted):
        return prepare_named(workspace, name, given, reporter, replace(options, shard=None))
    return None
