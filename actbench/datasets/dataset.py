"""A prepared dataset, opened for reading."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.progress import Reporter
from actbench.cache.store import Cache
from actbench.datasets.flows import chosen_flow, readable_flow
from actbench.datasets.manifest import Manifest, Split, open_manifest
from actbench.errors import InputError, abbreviate, lookup
from actbench.flow.encodings import get_encoding
from actbench.flow.presets import DEFAULT_PRESET
from actbench.flow.registry import FlowChoice
from actbench.migrations.review import review
from actbench.representations.flow import Encoded, StoredFlow, to_pixels
from actbench.representations.frames import Rgb
from actbench.representations.imported import imported_flows
from actbench.video.clip import ClipSpec
from actbench.workspace import Workspace


@dataclass(frozen=True)
class PreparedVideo:
    """A video of a prepared dataset, with access to its cached arrays."""

    id: str
    label: int
    group: str
    path: Path
    frames: int
    sha256: str = field(repr=False)
    reading: ClipSpec = field(repr=False)
    aspect: float | None = field(repr=False)
    check_unchanged: Callable[[], None] = field(repr=False)
    _cache: Cache = field(repr=False)
    _flow: StoredFlow = field(repr=False)

    def flow(self, start: int | None = None, stop: int | None = None) -> Floats:
        """Return flows `[start:stop]` of n - 1: float32 (count, h, w, 2), x then y, in pixels."""
        return np.ascontiguousarray(
            to_pixels(self._cache.read(self._flow, self.sha256, start, stop))
        )

    def encoded(self, encoding: str, start: int | None = None, stop: int | None = None) -> Bytes:
        """Return the same flows as `"mos"` or `"xy"` bytes."""
        representation = Encoded(self._flow, get_encoding(encoding))
        return np.ascontiguousarray(self._cache.read(representation, self.sha256, start, stop))

    def rgb(self, start: int | None = None, stop: int | None = None) -> Bytes:
        """Return frames `[start:stop]`, uint8 (count, h, w, 3), once a method has cached them."""
        return self._cache.read(Rgb(), self.sha256, start, stop)

    @property
    def flow_path(self) -> Path:
        """Its Zarr array of flow."""
        return self._cache.path(self._flow, self.sha256)


class Dataset:
    """A prepared dataset: its `classes`, its `videos` by id, and its `splits` by number."""

    def __init__(
        self, workspace: Workspace, manifest: Manifest, flow: FlowChoice | None = None
    ) -> None:
        if not manifest.is_ready:
            raise InputError(
                f"Preparing {manifest.name} has not finished, or its flow was cleaned away."
                f" Run `actbench prepare {manifest.name}`."
            )
        self.cache = Cache(workspace)
        self.name = manifest.name
        imported = imported_flows(workspace, manifest.name)
        present = manifest.flows or list(imported) or [DEFAULT_PRESET]
        default = DEFAULT_PRESET if DEFAULT_PRESET in present else present[-1]
        self.preset, self.flow = chosen_flow(workspace, manifest, flow or default)
        self._take_videos(manifest)

    def _take_videos(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.classes = manifest.classes
        self.splits: dict[int, Split] = dict(enumerate(manifest.splits, 1))
        flow = readable_flow(manifest, self.preset, self.flow)
        self.videos = {
            video.id: PreparedVideo(
                id=video.id,
                label=video.label,
                group=video.group,
                path=video.path,
                frames=video.frames or 0,
                sha256=video.sha256,
                reading=video.reading,
                aspect=video.aspect,
                check_unchanged=video.check_unchanged,
                _cache=self.cache,
                _flow=flow,
            )
            for video in manifest.videos
        }

    def only(self, classes: Sequence[str]) -> "Dataset":
        """Return the videos of those classes, labelled in that order, with no splits."""
        labels = {self.classes.index(name): label for label, name in enumerate(classes)}
        videos = (
            replace(v, label=labels[v.label]) for v in self.manifest.videos if v.label in labels
        )
        manifest = replace(self.manifest, classes=tuple(classes), videos=tuple(videos), splits=())
        subset = copy.copy(self)
        subset._take_videos(manifest)
        return subset

    def find(self, name: str) -> PreparedVideo:
        """Return a video by its id, its path, or its file's name with or without the suffix."""
        if name in self.videos:
            return self.videos[name]
        videos = self.videos.values()
        path = Path(name).expanduser()
        found = [video for video in videos if name in (video.path.name, video.path.stem)]
        if path.exists():
            namesakes = (v for v in videos if v.path.name == path.name and v.path.exists())
            found = [video for video in namesakes if video.path.samefile(path)] or found
        if len(found) > 1:
            raise InputError(
                f"{name} fits several videos: {abbreviate((v.id for v in found), 10)}."
            )
        return found[0] if found else lookup(self.videos, name, f"{self.name} video")


def open_dataset(
    name: str | None = None,
    home: str | os.PathLike[str] | None = None,
    flow: FlowChoice | None = None,
) -> Dataset:
    """Open a prepared dataset, by default the only one.

    `flow` is a preset, an estimator or an import. The default is `tvl1` if that was prepared, or
    else the newest that was.
    """
    workspace = Workspace.locate(home)
    manifest = review(workspace, open_manifest(workspace, name), Reporter())
    return Dataset(workspace, manifest, flow)
