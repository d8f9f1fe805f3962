"""From a catalogue of files to a prepared dataset."""

from collections.abc import Sequence
from dataclasses import replace

from actbench.datasets.catalogue import Catalogue
from actbench.datasets.manifest import Manifest, Split, Video, file_stamp, find_manifest, hash_file
from actbench.flow.encodings import get_encoding
from actbench.flow.presets import DEFAULT_PRESET, get_preset
from actbench.machine import check_device
from actbench.progress import Reporter
from actbench.representations.builder import build
from actbench.representations.cache import Cache
from actbench.representations.flow import Encoded, Flow
from actbench.workspace import Workspace


def _survey(catalogue: Catalogue, before: Manifest | None, reporter: Reporter) -> Manifest:
    """Hash the files that are new or changed, and keep what is known of the others."""
    known = {video.id: video for video in before.videos} if before else {}
    labels = {name: label for label, name in enumerate(catalogue.lists.classes)}
    videos = []
    with reporter.bar("checking files", len(catalogue.paths)) as advance:
        for video_id, path in catalogue.paths.items():
            old, stamp = known.get(video_id), file_stamp(path)
            unchanged = old and (old.path, old.stamp) == (path, stamp)
            sha256 = old.sha256 if old and unchanged else hash_file(path)
            label, group = labels[video_id.partition("/")[0]], catalogue.lists.groups[video_id]
            frames = old.frames if old and old.sha256 == sha256 else None
            videos.append(Video(video_id, label, group, path, sha256, stamp, frames))
            advance("")

    def present(ids: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(catalogue.paths.keys() & ids))

    return Manifest(
        catalogue.name,
        catalogue.lists.classes,
        tuple(videos),
        tuple(Split(present(split.train), present(split.test)) for split in catalogue.lists.splits),
        catalogue.sources,
        partial=len(videos) < len(catalogue.lists.groups),
        generated=catalogue.generated,
        flows=before.flows if before and all(video.frames for video in videos) else (),
    )


def prepare(
    workspace: Workspace,
    catalogue: Catalogue,
    reporter: Reporter,
    preset: str = DEFAULT_PRESET,
    encodings: Sequence[str] = (),
    device: str = "auto",
    workers: int | None = None,
) -> Manifest:
    """Cache flow, and any encodings, for every video. A second call does only what is left."""
    check_device(device)
    flow = Flow(get_preset(preset))
    wanted = [flow, *(Encoded(flow, get_encoding(name)) for name in encodings)]
    manifest = _survey(catalogue, find_manifest(workspace, catalogue.name), reporter)
    manifest.save(workspace)
    cache = Cache(workspace)
    build(cache, wanted, manifest.videos, reporter, device, workers)
    manifest = replace(
        manifest,
        videos=tuple(
            replace(video, frames=len(cache.open(flow, video.sha256)) + 1)
            for video in manifest.videos
        ),
        flows=(*(name for name in manifest.flows if name != preset), preset),
    )
    manifest.save(workspace)
    return manifest
