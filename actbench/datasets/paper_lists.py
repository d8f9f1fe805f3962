"""Gets a paper's list of videos, and matches it to a dataset."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from actbench._utils.files import hash_file
from actbench._utils.progress import Reporter
from actbench.datasets.download.mirrors import download
from actbench.datasets.spec import Archive, PaperList
from actbench.errors import InputError, abbreviate, option

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset

HOST = "https://raw.githubusercontent.com"

_MAX_BYTES = 1_000_000
_STEM = re.compile(r"([^/]+)\.avi")


@dataclass(frozen=True)
class Listed:
    """The contents of a list."""

    ids: tuple[str, ...]  # those that the dataset has, which is all unless it is partial
    classes: tuple[str, ...]  # all that it names, in the dataset's order


def _is_right(path: Path, wanted: PaperList) -> bool:
    return path.is_file() and hash_file(path) == wanted.sha256


def _fetch(dataset: "Dataset", wanted: PaperList) -> Path:
    """Return the workspace's copy of a list, from a source folder or else from the web."""
    workspace = dataset.cache.workspace
    path = workspace.root / "lists" / wanted.paper / wanted.path
    if _is_right(path, wanted):
        return path
    if path.exists():
        raise InputError(f"{path} is not {wanted.paper}'s list, by its checksum. Move it away.")
    copies = (copy for folder in dataset.manifest.folders for copy in folder.rglob(path.name))
    own_copy = next((copy for copy in copies if _is_right(copy, wanted)), None)
    with workspace.writing(path) as unfinished:
        if own_copy:
            shutil.copyfile(own_copy, unfinished)
        else:
            folder = f"{HOST}/{wanted.repository}/{wanted.commit}"
            archive = Archive(wanted.path, f"sha256:{wanted.sha256}", (folder,), _MAX_BYTES)
            mirrors = os.environ.get("ACTBENCH_MIRROR", "").split()
            remedy = (
                f"Put a copy at {path}, or give `prepare` a clone of {wanted.repository} as one"
                f" more {option('source')}."
            )
            downloads = unfinished.with_name("download")
            (downloads / wanted.path).parent.mkdir(parents=True)
            download([archive], downloads, mirrors, Reporter(), remedy).rename(unfinished)
    return path


def read_list(dataset: "Dataset", wanted: PaperList, training_only: bool) -> Listed:
    """Return a list's videos, once it has been checked against the official lists.

    With `training_only`, all must be training videos of split 1.
    """
    path = _fetch(dataset, wanted)
    manifest = dataset.manifest
    official = [*(video.id for video in manifest.every_video), *manifest.absent]
    by_stem = {video_id.partition("/")[2]: video_id for video_id in official}
    stems = _STEM.findall(path.read_text(encoding="utf-8").replace("\n", "/"))
    if unknown := [stem for stem in stems if stem not in by_stem]:
        raise InputError(
            f"{path} names videos that {dataset.name} does not: {abbreviate(unknown)}."
        )
    ids = [by_stem[stem] for stem in stems]
    if len(set(ids)) != wanted.videos:
        raise InputError(f"{path} names {len(set(ids)):,} videos, not {wanted.videos:,}.")
    present = tuple(video_id for video_id in ids if video_id in dataset.videos)
    if training_only and (odd := sorted(set(present).difference(dataset.splits[1].train))):
        raise InputError(f"{path} has videos that split 1 does not train on: {abbreviate(odd)}.")
    named = {video_id.partition("/")[0] for video_id in ids}
    return Listed(present, tuple(name for name in dataset.classes if name in named))
