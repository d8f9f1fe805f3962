"""Runs every check of an audit on some splits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from actbench._utils.progress import Reporter
from actbench.audits.findings import SplitFindings, Suspect
from actbench.audits.shortcuts import clip_properties, find_shortcuts
from actbench.audits.sides import Fold, Item, Sides
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.store import Cache
from actbench.datasets.manifest import Video
from actbench.features.duplicates import Descriptors, find_duplicates
from actbench.representations.signatures import Signature


def _sources(item: Item) -> tuple[str, ...]:
    """Return its sources. Its own name is one, as lists may have a file on both sides."""
    return (*item.sources, item.name)


def _shared_sources(fold: Fold) -> Iterator[tuple[bool, Suspect]]:
    """Yield each test clip whose source is trained on, after whether that is in its own class."""
    in_class = {key: item for item in fold.train for key in product(_sources(item), item.labels)}
    in_any = {source: item for (source, _), item in in_class.items()}
    for item in fold.test:
        same = [source for source in _sources(item) if (source, item.label) in in_class]
        other = [source for source in _sources(item) if source in in_any]
        if same:
            yield True, Suspect(item.name, in_class[same[0], item.label].name, source=same[0])
        elif other:
            yield False, Suspect(item.name, in_any[other[0]].name, source=other[0])


class _Content:
    """The descriptors of some videos, from their cached signatures."""

    def __init__(self, videos: Sequence[Video], cache: Cache, reporter: Reporter) -> None:
        signature = Signature()
        bad = build(cache, [signature], videos, reporter)
        if bad:
            raise bad_videos_error(bad, len(videos), "An audit needs all of them.")
        self._indices = {video.sha256: index for index, video in enumerate(videos)}
        self._descriptors = Descriptors.of(cache.read(signature, v.sha256) for v in videos)

    def duplicates(self, fold: Fold) -> Iterator[Suspect]:
        """Yield each test clip that has a near-duplicate in training."""
        items = [*fold.train, *fold.test]
        indices = np.array([self._indices[item.video.sha256] for item in items if item.video])
        is_test = np.arange(len(items)) >= len(fold.train)
        _, labels = np.unique([item.label for item in items], return_inverse=True)
        nearest, similarity = find_duplicates(self._descriptors[indices], is_test, labels)
        # The same bytes are a duplicate even if they show nothing that could be matched.
        trained_bytes = {index: place for place, index in enumerate(indices[~is_test])}
        for place in np.flatnonzero(is_test):
            if indices[place] in trained_bytes:
                original = items[trained_bytes[indices[place]]]
                yield Suspect(items[place].name, original.name, similarity=1.0)
            elif similarity[place]:
                likeness = round(min(float(similarity[place]), 1), 3)
                yield Suspect(items[place].name, items[nearest[place]].name, similarity=likeness)


def _by_names(sides: Sides) -> SplitFindings:
    """Return the findings that need no video."""
    tested = [item for fold in sides.folds for item in fold.test]
    shared = [each for fold in sides.folds for each in _shared_sources(fold)]
    return SplitFindings(
        number=sides.number,
        title=sides.title,
        test_clips=len(tested),
        unknown_sources=sum(not item.sources for item in tested),
        same_class=tuple(suspect for is_same, suspect in shared if is_same),
        other_class=tuple(suspect for is_same, suspect in shared if not is_same),
    )


def check_splits(
    splits: Sequence[Sides], cache: Cache | None, reporter: Reporter
) -> tuple[SplitFindings, ...]:
    """Return the findings on each split. With no cache, only names and groups are looked at."""
    if cache is None:
        return tuple(map(_by_names, splits))
    videos = list({video.sha256: video for sides in splits for video in sides.videos}.values())
    content = _Content(videos, cache, reporter)
    properties = clip_properties(videos, reporter)
    findings = []
    for sides in splits:
        duplicates = tuple(each for fold in sides.folds for each in content.duplicates(fold))
        majority, shortcuts = find_shortcuts(sides.folds, properties)
        findings.append(
            replace(_by_names(sides), duplicates=duplicates, majority=majority, shortcuts=shortcuts)
        )
    return tuple(findings)
