"""The published datasets: their lists, checked against splits/, joined with a user's files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from actbench._utils.records import digest
from actbench.datasets.lists import LAYOUTS, Lists
from actbench.datasets.spec import Spec, load_spec
from actbench.errors import InputError, option
from actbench.readers.files import FileIndex


def _check(spec: Spec, lists: Lists, where: str) -> None:
    """Raise an InputError unless the lists have the published counts and digests."""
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


def find_official(name: str, folders: Sequence[Path], skip: Path | None = None) -> Lists:
    """Return a published dataset's lists, with those of its videos that are in `folders`."""
    spec = load_spec(name)
    files = FileIndex(folders, skip)
    lists = LAYOUTS[spec.layout](files)
    _check(spec, lists, files.where)
    paths = {}
    for video_id in sorted(lists.groups):
        stem = video_id.partition("/")[2]
        path = files.find(f"{stem}.avi")
        if path:
            paths[video_id] = path
    if not paths:
        raise InputError(
            f"No {spec.title} video is in {files.where}. Add their folder with {option('source')}."
        )
    return replace(lists, paths=paths)
