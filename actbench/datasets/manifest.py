"""The record of a prepared dataset: its classes, videos and splits."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from actbench.errors import InputError, VideoError, lookup
from actbench.records import digest, read_record, write_record
from actbench.workspace import Workspace

FORMAT = 1


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> tuple[int, int]:
    """Size and time of change. While they hold, the file is not hashed again."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Video:
    id: str  # "class/stem"
    label: int
    group: str  # the source that it was cut from
    path: Path
    sha256: str
    stamp: tuple[int, int]
    frames: int | None = None  # known once it has been decoded

    def check_unchanged(self) -> None:
        """Work is cached under the file's hash, so it must be done on that same file."""
        if not self.path.is_file():
            raise VideoError(f"{self.path} has gone since the dataset was prepared.")
        if file_stamp(self.path) != self.stamp and hash_file(self.path) != self.sha256:
            raise VideoError(f"{self.path} has changed since the dataset was prepared.")


@dataclass(frozen=True)
class Split:
    train: tuple[str, ...]
    test: tuple[str, ...]

    @property
    def digest(self) -> str:
        return digest({"train": sorted(self.train), "test": sorted(self.test)})


@dataclass(frozen=True)
class Manifest:
    name: str
    classes: tuple[str, ...]
    videos: tuple[Video, ...]
    splits: tuple[Split, ...]  # split 1 comes first
    sources: tuple[Path, ...]
    partial: bool = False
    generated: bool = False
    flows: tuple[str, ...] = ()  # the presets that are cached for every video, latest last

    @cached_property
    def digest(self) -> str:
        """Changes with any class, video or split. Only runs that share it are compared."""
        videos = sorted((video.id, video.label, video.group, video.sha256) for video in self.videos)
        return digest([self.classes, videos, [split.digest for split in self.splits]])

    def save(self, workspace: Workspace) -> None:
        def portable(path: Path) -> Path:
            return path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path

        record = replace(
            self,
            videos=tuple(replace(video, path=portable(video.path)) for video in self.videos),
            sources=tuple(map(portable, self.sources)),
        )
        workspace.datasets.mkdir(parents=True, exist_ok=True)
        with workspace.staging() as staging:
            write_record(staging / "manifest.json", record, FORMAT)
            (staging / "manifest.json").replace(workspace.datasets / f"{self.name}.json")


def manifest_paths(workspace: Workspace) -> dict[str, Path]:
    return {path.stem: path for path in sorted(workspace.datasets.glob("[!.]*.json"))}


def find_manifest(workspace: Workspace, name: str) -> Manifest | None:
    if (path := manifest_paths(workspace).get(name)) is None:
        return None
    record = read_record(path, Manifest, FORMAT, "Delete it and run `actbench prepare` again.")
    return replace(
        record,
        videos=tuple(replace(video, path=workspace.root / video.path) for video in record.videos),
        sources=tuple(workspace.root / source for source in record.sources),
    )


def choose_dataset(choices: dict[str, Path], name: str | None, kind: str) -> str:
    """`name` if it is one of the choices, or else the only choice."""
    if name is not None:
        lookup(choices, name.lower(), kind)
        return name.lower()
    if len(choices) > 1:
        raise InputError(f"Choose a dataset with --dataset: {', '.join(choices)}.")
    return next(iter(choices))
