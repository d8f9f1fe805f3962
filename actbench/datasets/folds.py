"""Seeded, stratified folds that keep source groups whole."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from actbench._utils.records import digest
from actbench.datasets.manifest import Split, Video


def _inseparable(videos: Sequence[Video]) -> dict[str, list[Video]]:
    """Return the groups, joined wherever they hold the same bytes, under their least name."""
    parents = {video.group: video.group for video in videos}

    def root(group: str) -> str:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    first_holder: dict[str, str] = {}
    for video in videos:
        holder = first_holder.setdefault(video.sha256, video.group)
        low, high = sorted([root(video.group), root(holder)])
        parents[high] = low
    joined = defaultdict(list)
    for video in videos:
        joined[root(video.group)].append(video)
    return joined


def make_folds(videos: Sequence[Video], count: int = 3, seed: int = 0) -> tuple[Split, ...]:
    """Return `count` splits that test each video once, and keep each group on one side.

    The largest groups go first, to where their classes are rarest. The same videos and groups must
    give the same folds in every release, or saved runs would stop counting.
    """
    class_sizes = Counter(video.label for video in videos)
    groups = _inseparable(videos)
    tested: list[list[str]] = [[] for _ in range(count)]
    held: list[Counter[int]] = [Counter() for _ in range(count)]

    def crowding(fold: int, labels: Counter[int]) -> int:
        # In whole numbers, so that no platform's rounding can move a group.
        return sum(
            10**12 * held[fold][label] * size // class_sizes[label] ** 2
            for label, size in labels.items()
        )

    for name in sorted(groups, key=lambda name: (-len(groups[name]), digest([seed, name]))):
        labels = Counter(video.label for video in groups[name])
        costs = [(crowding(fold, labels), len(tested[fold])) for fold in range(count)]
        best = costs.index(min(costs))
        held[best].update(labels)
        tested[best] += [video.id for video in groups[name]]
    everything = {video.id for video in videos}
    return tuple(
        Split(train=tuple(sorted(everything.difference(test))), test=tuple(sorted(test)))
        for test in tested
    )
