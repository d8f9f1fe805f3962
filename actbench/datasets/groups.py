"""Source groups for videos that came with none, from their names and their content.

Videos that look alike are linked, and linked videos are a group. Where that would make a group
too large, its videos are grouped again by stronger links alone.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from actbench._utils.arrays import Array
from actbench.cache.video import Video
from actbench.datasets.leaks import source_in_name
from actbench.datasets.manifest import GroupSource
from actbench.features.similarity import (
    COPY_THRESHOLD,
    Links,
    describe_motion,
    describe_scenes,
    link_copies,
    link_scenes,
)

# Chosen on every second class of JHMDB. `nox -s benchmark -- groups` reports on the others.
_LOOSE_THRESHOLDS = (0.835, 0.875, 0.915)
_OTHER_CLASS_THRESHOLD = 0.875
_SAME_VIEW_THRESHOLD = 0.955
_MAX_LOOSE_GROUP = 25  # past it, loose links are likelier a chain of look-alikes than one source
_MAX_COPIES_ALWAYS_KEPT = 3

ReadSignature = Callable[[Video], Array | None]  # None for a video that cannot be decoded


class FoundGroups(NamedTuple):
    groups: dict[str, str]  # by video id
    source: GroupSource
    fixed_camera_videos: int  # those whose view is too common to be kept on one side


def _equal_keys(keys: Sequence[Hashable | None]) -> Links:
    """Return links between the videos that have the same key, unless it is None."""
    first_with: dict[Hashable, int] = {}
    firsts = [i if key is None else first_with.setdefault(key, i) for i, key in enumerate(keys)]
    return Links(np.array(firsts), np.arange(len(keys)), np.ones(len(keys)))


def _components(count: int, *links: Links) -> Array:
    """Return the number of each video's connected component."""
    first = np.concatenate([link.first for link in links])
    second = np.concatenate([link.second for link in links])
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    components: Array = connected_components(graph, directed=False)[1]
    return components


def _sizes(components: Array) -> Array:
    """Return the size of each video's component."""
    sizes: Array = np.bincount(components)[components]
    return sizes


def _spoils_folds(components: Array, labels: Array) -> Array:
    """Return, for each video, whether its component would leave the folds unusable.

    That is so if it holds half of the dataset, or nearly all of a class, which then cannot be both
    trained on and tested. The latter is borne while it concerns under a tenth of the dataset.
    """
    cells = np.unique(components * (labels.max() + 1) + labels, return_inverse=True)[1]
    class_sizes = _sizes(labels)
    fills_class = (_sizes(cells) > 0.9 * class_sizes) & (class_sizes > 1)
    spoils: Array = 2 * _sizes(components) >= len(components)
    if 10 * fills_class.sum() >= len(components):
        spoils |= np.isin(components, components[fills_class])
    return spoils


def _search(
    videos: Sequence[Video],
    wanted: Array,
    read: ReadSignature,
    describe: Callable[[Array], Array],
    link: Callable[[Array, Array, float], Links],
    threshold: float,
) -> Links:
    """Return the links among the videos that the mask `wanted` picks."""
    indices: list[int] = []
    descriptors = None
    for index in np.flatnonzero(wanted).tolist():
        signature = read(videos[index])
        if signature is None:
            continue
        descriptor = describe(signature)
        if descriptors is None:
            descriptors = np.empty((wanted.sum(), *descriptor.shape), descriptor.dtype)
        descriptors[len(indices)] = descriptor
        indices.append(index)
    places = np.array(indices, int)
    if descriptors is None:
        return Links(places, places, np.empty(0))
    labels = np.array([videos[index].label for index in indices])
    links = link(descriptors[: len(indices)], labels, threshold)
    return Links(places[links.first], places[links.second], links.similarity)


class _Grouping:
    """Groups that are settled step by step, from the weakest links to the strongest."""

    def __init__(self, labels: Array, certain: Sequence[Links]) -> None:
        self._labels = labels
        self._accepted = list(certain)
        self.unsettled = np.ones(len(labels), bool)

    def components(self, *more: Links) -> Array:
        return _components(len(self._labels), *self._accepted, *more)

    def settle(self, links: Links, refused: Array) -> None:
        """Accept the links of the unsettled videos, except those that the mask `refused` picks."""
        settled = self.unsettled & ~refused
        self._accepted.append(links.where(settled[links.first] & settled[links.second]))
        self.unsettled &= refused


def _name_groups(videos: Sequence[Video], names: Sequence[str | None], groups: Array) -> list[str]:
    """Name each group for the first source that its file names give, or else its first id.

    A lone video keeps its id, so a dataset with no siblings keeps the folds of earlier releases.
    """
    best: dict[int, tuple[bool, str]] = {}
    for video, name, group, size in zip(videos, names, groups, _sizes(groups), strict=True):
        candidate = (False, name) if name and size > 1 else (True, video.id)
        best[group] = min(best.get(group, candidate), candidate)
    return [best[group][1] for group in groups]


def find_groups(videos: Sequence[Video], read: ReadSignature) -> FoundGroups:
    """Return the videos' likely source groups. Those of one file or named source always join."""
    labels = np.array([video.label for video in videos])
    names = [source_in_name(video.path.name) for video in videos]
    is_named = np.array([name is not None for name in names])
    grouping = _Grouping(labels, [_equal_keys(names), _equal_keys([v.file_hash for v in videos])])
    links = _search(
        videos, grouping.unsettled, read, describe_scenes, link_scenes, _LOOSE_THRESHOLDS[0]
    )
    # It takes a stronger likeness to join two classes, and the strongest to overrule two names.
    needed = np.zeros(len(links.similarity))
    needed[labels[links.first] != labels[links.second]] = _OTHER_CLASS_THRESHOLD
    needed[is_named[links.first] & is_named[links.second]] = _SAME_VIEW_THRESHOLD
    links = links.where(links.similarity >= needed)

    not_a_source = np.zeros(len(videos), bool)  # loosely alike, as under one light or one palette
    for threshold in _LOOSE_THRESHOLDS:
        loose = links.where(links.similarity >= threshold)
        components = grouping.components(loose)
        not_a_source |= _spoils_folds(components, labels)
        grouping.settle(loose, refused=not_a_source | (_sizes(components) > _MAX_LOOSE_GROUP))

    strict = links.where(links.similarity >= _SAME_VIEW_THRESHOLD)
    views = grouping.components(strict)
    grouping.settle(strict, refused=_spoils_folds(views, labels))

    copies = _search(videos, grouping.unsettled, read, describe_motion, link_copies, COPY_THRESHOLD)
    components = grouping.components(copies)
    many = _sizes(components) > _MAX_COPIES_ALWAYS_KEPT
    grouping.settle(copies, refused=many & _spoils_folds(components, labels))

    groups = grouping.components()
    group_names = _name_groups(videos, names, groups)
    return FoundGroups(
        groups={video.id: name for video, name in zip(videos, group_names, strict=True)},
        source="names and content" if is_named.any() else "content",
        fixed_camera_videos=int((_sizes(views) > _sizes(groups)).sum()),
    )
