"""Runs every check of an audit on some splits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from actbench._utils.progress import Reporter
from actbench.cache.store import Cache
from actbench.checks.audit.content import Content
from actbench.checks.audit.findings import SplitFindings, Suspect
from actbench.checks.audit.shortcuts import clip_properties, find_shortcuts
from actbench.checks.audit.sides import Fold, Item, Sides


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


def _with_content(sides: Sides, content: Content) -> SplitFindings:
    compared = [content.compare(fold) for fold in sides.folds]
    return replace(
        _by_names(sides),
        duplicates=tuple(suspect for copies, _ in compared for suspect in copies),
        same_view=tuple(suspect for _, views in compared for suspect in views),
    )


def check_splits(
    splits: Sequence[Sides], cache: Cache | None, reporter: Reporter, pooled: bool = False
) -> tuple[SplitFindings, ...]:
    """Return the findings on each split. With no cache, only names and groups are looked at.

    If `pooled`, the splits are folds of one cross-validation, whose shortcuts are tested together.
    """
    if cache is None:
        return tuple(map(_by_names, splits))
    videos = list({video.sha256: video for sides in splits for video in sides.videos}.values())
    content = Content(videos, [fold for sides in splits for fold in sides.folds], cache, reporter)
    properties = clip_properties(videos, reporter)
    findings = []
    with reporter.bar("footage", len(splits)) as advance:
        for pool in [splits] if pooled else [[sides] for sides in splits]:
            folds = [fold for sides in pool for fold in sides.folds]
            majority, shortcuts = find_shortcuts(folds, properties)
            numbers = tuple(sides.number for sides in pool) if len(pool) > 1 else ()
            for sides in pool:
                found = _with_content(sides, content)
                findings.append(
                    replace(found, majority=majority, shortcuts=shortcuts, pooled=numbers)
                )
                advance()
    return tuple(findings)
