"""Seeded, stratified folds that keep source groups whole."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from actbench._utils.records import digest
from actbench.datasets.manifest import Split, Video


def _inseparable(videos: Sequence[Video]) -> dict[str, list[Video]]:
    """The groups, joined wherever they hold the same bytes, under the least of their names."""
    parents = {video.group: video.group for video in videos}

    def root(group: str) -> str:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    first_holder: dict[str, str] = {}
    for video in videos:
        low, high = sorted(
            map(root, (video.group, first_holder.setdefault(video.sha256, video.group)))
        )
        parents[high] = low
    joined = defaultdict(list)
    for video in videos:
        joined[root(video.group)].append(video)
    return joined


def make_folds(videos: Sequence[Video], count: int = 3, seed: int = 0) -> tuple[Split, ...]:
    """Each video is tested once. The largest groups go first, to where their classes are rarest.

    The same videos must give the same folds in every release, or saved runs would stop counting.
    """
    class_sizes = Counter(video.label for video in videos)
    groups = _inseparable(videos)
    tested: list[list[str]] = [[] for _ in range(count)]
    held: list[Counter[int]] = [Counter() for _ in range(count)]
    for name in sorted(groups, key=lambda name: (-len(groups[name]), digest([seed, name]))):
        labels = Counter(video.label for video in groups[name])
        # In whole numbers, so that no platform's rounding can move a group.
        _, _, fold = min(
            (
                sum(10**12 * held[k][c] * n // class_sizes[c] ** 2 for c, n in labels.items()),
                len(tested[k]),
                k,
            )
            for k in range(count)
        )
        held[fold].update(labels)
        tested[fold] += [video.id for video in groups[name]]
    everything = {video.id for video in videos}
    return tuple(
        Split(tuple(sorted(everything.difference(test))), tuple(sorted(test))) for test in tested
    )
