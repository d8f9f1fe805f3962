"""The published datasets: their lists, checked against splits/, joined with a user's files."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from actbench.datasets.catalogue import Catalogue, Lists
from actbench.datasets.files import FileIndex
from actbench.datasets.lists import LAYOUTS
from actbench.errors import InputError, lookup, some
from actbench.records import adapter, digest
from actbench.shipped import shipped_files


@dataclass(frozen=True)
class _SplitSpec:
    train: int
    test: int
    digest: str


@dataclass(frozen=True)
class Spec:
    """A file of splits/."""

    title: str
    layout: str
    classes: int
    videos: int
    digest: str  # of the classes in order, and all ids
    splits: tuple[_SplitSpec, ...]


def load_spec(name: str) -> Spec:
    path = lookup(shipped_files("splits"), name, "dataset")
    spec: Spec = adapter(Spec).validate_python(tomllib.loads(path.read_text(encoding="utf-8")))
    return spec


def _check(spec: Spec, lists: Lists, where: str) -> None:
    counts = [("classes", len(lists.classes), spec.classes)]
    digests = []
    for k, (split, wanted) in enumerate(zip(lists.splits, spec.splits, strict=True), 1):
        counts.append((f"training videos in split {k}", len(split.train), wanted.train))
        counts.append((f"test videos in split {k}", len(split.test), wanted.test))
        digests.append((f"split {k} holds other videos", split.digest, wanted.digest))
    counts.append(("videos", len(lists.groups), spec.videos))
    whole = digest([lists.classes, sorted(lists.groups)])
    digests.append(("they name other classes or videos", whole, spec.digest))
    faults = [f"{found:,} {what}, not {right:,}" for what, found, right in counts if found != right]
    faults += [what for what, found, right in digests if found != right]
    if faults:
        raise InputError(
            f"The lists in {where} are not {spec.title}'s official ones: {faults[0]}."
            " Use the lists as published."
        )


def find_official(name: str, sources: Sequence[Path], partial: bool) -> Catalogue:
    spec = load_spec(name)
    if not sources:
        raise InputError(f"Say where {spec.title}'s videos and split lists are, with --from DIR.")
    sources = tuple(source.expanduser().resolve() for source in sources)
    files = FileIndex(sources)
    lists = LAYOUTS[spec.layout](files)
    _check(spec, lists, files.where)
    paths = {
        video_id: path
        for video_id in sorted(lists.groups)
        if (path := files.find(f"{video_id.partition('/')[2]}.avi"))
    }
    if not paths:
        raise InputError(
            f"No {spec.title} video is in {files.where}. Add their folder with --from."
        )
    if (missing := sorted(lists.groups.keys() - paths.keys())) and not partial:
        raise InputError(
            f"{len(missing):,} of {spec.title}'s {spec.videos:,} videos are not in {files.where}:"
            f" {some(missing)}. Add their folder with --from, or accept a subset with --partial."
        )
    return Catalogue(name, lists, paths, sources)
