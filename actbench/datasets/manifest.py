"""The record of a prepared dataset: its classes, videos and splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from actbench._utils.progress import pluralise
from actbench._utils.records import digest, hash_file, is_foreign, read_record
from actbench.errors import InputError, VideoError, lookup
from actbench.flow.presets import DEFAULT_PRESET, NO_FLOW
from actbench.migrations.misread import MisreadRecord, find_misread_record
from actbench.video.clip import AS_STORED, ClipSpec, Segment, VideoMetadata
from actbench.video.frame_folder import hash_video, video_stamp
from actbench.workspace import Workspace

FORMAT = 2  # format 1 lacks the fields from pending_flows on
GONE = "it has gone since the dataset was prepared"
_PUBLISHED_ASPECT = 340 / 256

# "pending" lasts until `prepare` has found them. "none" is a dataset from a release that took
# each video as its own group without looking.
GroupSource = Literal["given", "content", "names and content", "pending", "none"]


def marks(partial: bool, excluded: int, generated: bool) -> str:
    """Return what follows a dataset's name wherever its results are shown."""
    text = ""
    if partial:
        text += " (partial)"
    if excluded:
        text += f" ({pluralise(excluded, 'bad video')} left out)"
    if generated:
        text += " (generated videos)"
    return text


def moved_text(dataset: str, folder: Path) -> str:
    """Return the one message for a folder whose videos have all gone."""
    return (
        f"The videos are no longer in {folder}. If they were moved, give their new folder:"
        f" `actbench prepare {dataset} --from DIR`. That keeps the cache, the folds and the runs."
    )


@dataclass(frozen=True)
class Video:
    """One labelled clip: a file or a folder of frames, or a segment of one."""

    id: str  # "class/stem", and for a segment "class/stem@start-end"
    label: int
    group: str  # the source that it was cut from
    path: Path
    sha256: str  # what its arrays are cached under: the file's hash, joined with any `reading`
    stamp: tuple[int, int]  # the file's size and time of change when it was hashed
    frames: int | None = None  # known once it has been decoded
    reading: ClipSpec = AS_STORED
    file_sha256: str | None = None  # if it is not `sha256`
    survey: VideoMetadata | None = None  # of the file. Published datasets have none

    @property
    def file_hash(self) -> str:
        return self.file_sha256 or self.sha256

    @property
    def content(self) -> tuple[str, Segment | None]:
        """What it shows, at whatever rate it is read."""
        return self.file_hash, self.reading.segment

    @property
    def aspect(self) -> float | None:
        """Its width over its height, or None if it is taken to have the published 340x256."""
        if self.survey is None or abs(self.survey.aspect / _PUBLISHED_ASPECT - 1) < 0.02:
            return None
        return self.survey.aspect

    @property
    def place(self) -> str:
        """What a message calls it."""
        return f"{self.path} ({self.reading.segment})" if self.reading.segment else str(self.path)

    def read_as(self, reading: ClipSpec) -> "Video":
        """Return the clip that this reading of its file gives. Its length is not yet known."""
        if reading == self.reading:
            return self
        sha256 = reading.clip_sha256(self.file_hash)
        file_sha256 = None if sha256 == self.file_hash else self.file_hash
        return replace(self, sha256=sha256, file_sha256=file_sha256, reading=reading, frames=None)

    def check_unchanged(self) -> None:
        """Raise a VideoError unless the file is the one whose hash its work is cached under."""
        if not self.path.exists():
            raise VideoError(self.path, GONE)
        stamp = video_stamp(self.path)
        if stamp != self.stamp and _hash_at(self.path, stamp) != self.file_hash:
            raise VideoError(self.path, "it has changed since the dataset was prepared")


@lru_cache(maxsize=1024)
def _hash_at(path: Path, stamp: tuple[int, int]) -> str:
    """Return a file's hash, once for all of its segments."""
    return hash_video(path)


@dataclass(frozen=True)
class Split:
    """The ids of the videos to train on and to test on."""

    train: tuple[str, ...]
    test: tuple[str, ...]
    validation: tuple[str, ...] = ()  # a user's own third side, which only tuning scores

    @property
    def digest(self) -> str:
        sides = {"train": sorted(self.train), "test": sorted(self.test)}
        if self.validation:
            sides["validation"] = sorted(self.validation)
        return digest(sides)


@dataclass(frozen=True)
class Excluded:
    """A bad video that the user chose to leave out."""

    video: Video
    cause: str


@dataclass(frozen=True)
class Origin:
    """Where the user said that the videos are. With no sources, they are downloaded."""

    sources: tuple[Path, ...] = ()
    labels: Path | None = None
    mapping: tuple[str, ...] = ()  # each `--map NAME=ROLE`
    more_labels: tuple[Path, ...] = ()  # the labels files after the first
    classes: Path | None = None
    labels_found: bool = False  # among the videos, rather than named by the user

    @property
    def label_files(self) -> tuple[Path, ...]:
        return (self.labels, *self.more_labels) if self.labels else ()

    def with_labels(self, files: Sequence[Path], classes: Path | None) -> "Origin":
        """Return a copy with those labels files and that file of classes."""
        first = files[0] if files else None
        return replace(self, labels=first, more_labels=tuple(files[1:]), classes=classes)

    def labels_sha256(self) -> str | None:
        """Return the SHA-256 of the labels file, or a digest of several and of the classes."""
        paths = [path for path in (*self.label_files, self.classes) if path]
        if not all(path.is_file() for path in paths):
            return None
        hashes = list(map(hash_file, paths))
        return digest(hashes) if len(hashes) > 1 else next(iter(hashes), None)


@dataclass(frozen=True)
class Manifest:
    """All that is known of a prepared dataset. It is stored as datasets/NAME.json."""

    name: str
    classes: tuple[str, ...]
    videos: tuple[Video, ...]
    splits: tuple[Split, ...]  # split 1 comes first
    folders: tuple[Path, ...] = ()  # where the videos were looked for
    origin: Origin = Origin()
    own: bool = False
    generated: bool = False
    absent: tuple[str, ...] = ()  # the ids that --partial let pass
    excluded: tuple[Excluded, ...] = ()
    preset: str = DEFAULT_PRESET  # the last one asked for
    encodings: tuple[str, ...] = ()  # to be stored with that flow
    flows: tuple[str, ...] = ()  # the presets that are cached for every video, newest last
    pending_flows: tuple[str, ...] = ()  # those that were, until videos were added
    group_source: GroupSource = "none"
    fixed_camera_videos: int = 0  # those whose view is too common to count as one source
    split_given: bool = False  # if not, the splits are folds that `prepare` made
    labels_sha256: str | None = None  # of the labels and classes, as they were read
    misread: tuple[str, ...] = ()  # the SHA-256 of each video that an earlier release misread
    # Of each flow that is no preset, by name, so that its arrays are found without its code.
    flow_definitions: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)
    fps: float | None = None  # the rate that a user's videos are read at. None keeps every frame
    fps_given: bool = False
    group_column: str | None = None  # or the level of folders that gave a user's groups

    @property
    def partial(self) -> bool:
        return bool(self.absent)

    @property
    def is_ready(self) -> bool:
        if self.group_source == "pending":
            return False
        if self.flows:
            return True
        return self.preset == NO_FLOW and all(video.frames for video in self.videos)

    @property
    def groups_found(self) -> bool:
        """Whether its groups are `prepare`'s guess, and so incomplete."""
        return self.group_source in ("content", "names and content")

    @property
    def every_video(self) -> list[Video]:
        return [*self.videos, *(each.video for each in self.excluded)]

    @property
    def title(self) -> str:
        return self.name + marks(self.partial, len(self.excluded), self.generated)

    @cached_property
    def digest(self) -> str:
        """A digest of the classes, videos and splits. Only runs that share it are compared."""
        videos = sorted((video.id, video.label, video.group, video.sha256) for video in self.videos)
        parts = [self.classes, videos, [split.digest for split in self.splits]]
        misread = {video.sha256 for video in self.videos}.intersection(self.misread)
        if misread:  # so that the runs on what was misread are not taken for current
            parts.append(sorted(misread))
        return digest(parts)

    def with_paths(self, change: Callable[[Path], Path]) -> "Manifest":
        """Return a copy with `change` applied to every path."""

        def moved(video: Video) -> Video:
            return replace(video, path=change(video.path))

        origin = self.origin.with_labels(
            list(map(change, self.origin.label_files)),
            self.origin.classes and change(self.origin.classes),
        )
        return replace(
            self,
            videos=tuple(map(moved, self.videos)),
            excluded=tuple(replace(each, video=moved(each.video)) for each in self.excluded),
            folders=tuple(map(change, self.folders)),
            origin=replace(origin, sources=tuple(map(change, origin.sources))),
        )

    def save(self, workspace: Workspace) -> None:
        path = workspace.datasets / f"{self.name}.json"
        workspace.save_record(path, self.with_paths(workspace.portable), FORMAT)


def manifest_paths(workspace: Workspace) -> dict[str, Path]:
    """Return the file of each prepared dataset, by name."""
    paths = sorted(workspace.datasets.glob("[!.]*.json"))
    return {path.stem: path for path in paths if not is_foreign(path)}


def mark_misread(manifest: Manifest, record: MisreadRecord | None) -> Manifest:
    """Return the manifest with the record's misread videos marked, and their true frame counts."""
    if record is None:
        return manifest
    new = {video.sha256 for video in manifest.videos if video.sha256 in record.misread}
    new.difference_update(manifest.misread)
    if not new:
        return manifest
    videos = tuple(
        replace(video, frames=record.misread[video.sha256] or None)
        if video.sha256 in new and video.frames
        else video
        for video in manifest.videos
    )
    manifest = replace(manifest, videos=videos, misread=tuple(sorted(new.union(manifest.misread))))
    if all(video.frames for video in videos):
        return manifest
    return replace(manifest, flows=(), pending_flows=(*manifest.flows, *manifest.pending_flows))


def _upgraded(manifest: Manifest) -> Manifest:
    """Return a manifest of format 1 with the later fields that its contents imply."""
    has_groups = not manifest.own or any(video.group != video.id for video in manifest.every_video)
    return replace(
        manifest,
        group_source="given" if has_groups else "none",
        split_given=not manifest.own or len(manifest.splits) == 1,
    )


def find_manifest(workspace: Workspace, name: str) -> Manifest | None:
    """Return the named dataset's manifest, or None if it was never prepared."""
    path = manifest_paths(workspace).get(name)
    if path is None:
        return None
    manifest = read_record(path, Manifest, FORMAT, "Delete it and run `actbench prepare` again.")
    if manifest.group_source == "none":
        manifest = _upgraded(manifest)
    if manifest.own:
        manifest = mark_misread(manifest, find_misread_record(workspace))
    return manifest.with_paths(workspace.root.joinpath)


def open_manifest(workspace: Workspace, name: str | None) -> Manifest:
    """Return the manifest of the named dataset, or else of the only one."""
    prepared = manifest_paths(workspace)
    if not prepared:
        raise InputError(
            f"No dataset is prepared in {workspace.root}. Run `actbench prepare NAME` first."
        )
    manifest = find_manifest(workspace, choose_dataset(prepared, name, "prepared dataset"))
    assert manifest
    return manifest


def choose_dataset(choices: dict[str, Path], name: str | None, kind: str) -> str:
    """Return `name` if it is one of the choices, or else the only choice."""
    if name is not None:
        lookup(choices, name.lower(), kind)
        return name.lower()
    if len(choices) > 1:
        raise InputError(f"Choose a dataset with --dataset: {', '.join(choices)}.")
    return next(iter(choices))
