"""What a split has on both of its sides."""

from collections.abc import Callable, Hashable, Iterator

from actbench.datasets.manifest import Manifest, Video


def find_leaks(manifest: Manifest, number: int) -> Iterator[str]:
    """A sentence for each file and each source group that split `number` trains and tests on."""
    split, videos = manifest.splits[number - 1], {video.id: video for video in manifest.videos}

    def shared(key: Callable[[Video], Hashable]) -> list[tuple[Video, Video]]:
        train, test = (
            {key(videos[i]): videos[i] for i in side} for side in (split.train, split.test)
        )
        return [(train[value], video) for value, video in test.items() if value in train]

    for trained, tested in shared(lambda video: video.sha256):
        yield f"Split {number} trains on {trained.id} and tests on {tested.id}, the same bytes."
    # The official HMDB51 and JHMDB lists keep sources apart only within a class.
    for trained, tested in shared(lambda video: (video.group, manifest.own or video.label)):
        yield (
            f"Split {number} trains on {trained.id} and tests on {tested.id},"
            f" both of the group {tested.group}."
        )
