"""From a dataset's name, or a catalogue of its files, to a prepared dataset."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from actbench.datasets.catalogue import Catalogue
from actbench.datasets.leaks import find_leaks
from actbench.datasets.locate import Whereabouts, check_name, locate
from actbench.datasets.manifest import Manifest, find_manifest
from actbench.datasets.survey import leave_out, survey
from actbench.datasets.suspects import load_suspects, save_suspects
from actbench.errors import InputError, some
from actbench.flow.encodings import get_encoding
from actbench.flow.presets import DEFAULT_PRESET, PRESETS, get_preset
from actbench.machine import check_device
from actbench.progress import Reporter
from actbench.representations.base import Representation
from actbench.representations.builder import bad_videos_error, build
from actbench.representations.cache import Cache
from actbench.representations.flow import Encoded, Flow
from actbench.representations.stored import array_faults
from actbench.workspace import Workspace


@dataclass(frozen=True)
class Options:
    preset: str | None = None  # None is the last one
    encodings: Sequence[str] | None = None  # None is the last ones, if the preset is the same
    device: str = "auto"
    workers: int | None = None
    partial: bool = False
    skip_bad: bool = False

    def __post_init__(self) -> None:
        """Mistakes are found before any download."""
        check_device(self.device)
        get_preset(self.preset or DEFAULT_PRESET)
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
    return replace(manifest, preset=preset, encodings=encodings)


def _wanted(manifest: Manifest) -> list[Representation]:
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

    flow = Flow(get_preset(manifest.preset))
    videos = (
        video if video.frames else replace(video, frames=len(cache.open(flow, video.sha256)) + 1)
        for video in manifest.videos
    )
    others = [name for name in earlier if name != manifest.preset and is_cached(name)]
    return replace(manifest, videos=tuple(videos), flows=(*others, manifest.preset))


def _note_leaks(manifest: Manifest, reporter: Reporter) -> None:
    leaks = (leak for k in range(len(manifest.splits)) for leak in find_leaks(manifest, k + 1))
    if manifest.own and (leak := next(leaks, None)):
        reporter.note(f"{leak} `actbench run` refuses such a split, and `verify` names every pair.")


def _prepare(
    workspace: Workspace,
    catalogue: Catalogue,
    before: Manifest | None,
    as_before: bool,
    options: Options,
    reporter: Reporter,
) -> Manifest:
    cache, suspects = Cache(workspace), load_suspects(workspace, catalogue.name)
    whole = _with_choices(survey(catalogue, before, suspects, reporter), before, options)
    _refuse_missing(whole, before.absent if before and as_before else (), options.partial)
    earlier, causes = (before.flows if before else ()), {}
    if before and (as_before or options.skip_bad):
        causes = {each.video.sha256: each.cause for each in before.excluded}
    manifest = leave_out(whole, causes)
    # While nothing is new the dataset stays usable, and all of its flows are kept whole.
    if all(video.frames for video in manifest.videos):
        manifest = replace(manifest, flows=earlier)
    if manifest != before:
        manifest.save(workspace)
    _drop_damaged(workspace, suspects)
    if suspects:
        save_suspects(workspace, catalogue.name, set())
    videos = whole.videos if options.skip_bad else manifest.videos
    bad = build(cache, _wanted(manifest), videos, reporter, options.device, options.workers)
    if len(bad) == len(videos):
        raise bad_videos_error(bad, len(videos), "No video is left to use.")
    if bad and not options.skip_bad:
        remedy = "Replace those files and prepare it again, or leave them out with --skip-bad."
        raise bad_videos_error(bad, len(videos), remedy)
    done = leave_out(whole, {v.sha256: cause for v, cause in bad} if options.skip_bad else causes)
    for preset in manifest.flows:
        if preset != done.preset:
            device = "cpu" if options.device == "cpu" else "auto"  # some have no GPU solver
            build(cache, [Flow(PRESETS[preset])], done.videos, reporter, device, options.workers)
    if (done := _finished(done, cache, earlier)) != manifest:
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
        return _prepare(workspace, catalogue, before, False, options, reporter)


def prepare_named(
    workspace: Workspace, name: str, given: Whereabouts, reporter: Reporter, options: Options
) -> Manifest:
    """The same, after finding the files. With no new whereabouts, earlier choices hold."""
    check_name(name)
    with workspace.changing(name, reporter):
        before, suspects = find_manifest(workspace, name), load_suspects(workspace, name)
        catalogue = locate(workspace, name, given, before, suspects, reporter)
        return _prepare(workspace, catalogue, before, given.as_before, options, reporter)
