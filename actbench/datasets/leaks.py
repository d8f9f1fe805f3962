"""What a split has on both of its sides, and identical videos whose labels differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from actbench._utils.roles import IGNORE, map_option
from actbench.datasets.folds import footage
from actbench.datasets.manifest import Manifest, Video
from actbench.datasets.source_names import source_in_name
from actbench.errors import some

Pair = tuple[Video, Video]  # one that is trained on, and one that is tested on

# Two sides of a split that must share no source, as a sentence tells of them.
_TESTING = "trains on {} and tests on {}"
_VALIDATING = "trains on {} and validates on {}"
_TUNING = "validates on {} and tests on {}"


def _pairs_sharing(
    manifest: Manifest, number: int, key: Callable[[Video], Hashable | None], sides: str = _TESTING
) -> list[Pair]:
    """Return each test video whose key is that of a training video, after one such video."""
    split = manifest.splits[number - 1]
    first, second = {
        _TESTING: (split.train, split.test),
        _VALIDATING: (split.train, split.validation),
        _TUNING: (split.validation, split.test),
    }[sides]
    videos = {video.id: video for video in manifest.videos}
    trained = {key(videos[video_id]): videos[video_id] for video_id in first}
    trained.pop(None, None)
    tested = [(key(videos[video_id]), videos[video_id]) for video_id in second]
    return [(trained[value], video) for value, video in tested if value in trained]


def _sentence(number: int, pair: Pair, reason: str, sides: str) -> str:
    return f"Split {number} {sides.format(pair[0].id, pair[1].id)}, {reason}."


def _named_source(video: Video) -> tuple[str, int] | None:
    """Return the source in a video's name, within its class, as the official lists part them."""
    source = source_in_name(video.path.name)
    return (source, video.label) if source else None


def named_source_leaks(manifest: Manifest, number: int, sides: str = _TESTING) -> Iterator[str]:
    """Yield a sentence for each test video whose name gives the source of a training video."""
    for pair in _pairs_sharing(manifest, number, _named_source, sides):
        source = source_in_name(pair[1].path.name)
        yield _sentence(number, pair, f"whose names give one source, {source}", sides)


def find_leaks(manifest: Manifest, number: int, sides: str = _TESTING) -> Iterator[str]:
    """Yield a sentence for each test video of a split that surely shares a source with training.

    Groups that were guessed from content are no proof. `suspected_leaks` gives those.
    """
    keys = footage(manifest.videos)
    for pair in _pairs_sharing(manifest, number, lambda video: keys[video.id], sides):
        is_cut = any(video.reading.segment for video in pair)
        yield _sentence(number, pair, "which overlap" if is_cut else "the same bytes", sides)
    if manifest.groups_found:
        for pair in _pairs_sharing(manifest, number, lambda video: video.file_hash, sides):
            if keys[pair[0].id] != keys[pair[1].id]:
                reason = "both cut from one file, which is one group unless a column gives others"
                yield _sentence(number, pair, reason, sides)
        yield from named_source_leaks(manifest, number, sides)
        return

    def group(video: Video) -> Hashable:
        # The official HMDB51 and JHMDB lists keep sources apart only within a class.
        return video.group if manifest.own else (video.group, video.label)

    for pair in _pairs_sharing(manifest, number, group, sides):
        yield _sentence(number, pair, f"both of the group {pair[1].group}", sides)


def shared_groups_remedy(manifest: Manifest, number: int) -> str:
    """Return how to keep a split whose only fault is that a user's groups cross it, or else ""."""
    keys = footage(manifest.videos)
    shares_footage = _pairs_sharing(manifest, number, lambda video: keys[video.id])
    if manifest.group_source != "given" or shares_footage:
        return ""
    option = map_option(manifest.group_column or "COLUMN", IGNORE)
    return (
        " If the split is meant to share groups, as some published ones are, do without them:"
        f" `actbench prepare {manifest.name} {option}`."
    )


def validation_leaks(manifest: Manifest, number: int) -> Iterator[str]:
    """Yield a sentence for each source that a user's validation side shares with another side."""
    if manifest.splits[number - 1].validation:
        yield from find_leaks(manifest, number, _VALIDATING)
        yield from find_leaks(manifest, number, _TUNING)


def suspected_leaks(manifest: Manifest, number: int) -> list[Pair]:
    """Return the test videos of a user's own split that were found to share a group with training.

    Each comes after a training video of its group.
    """
    if not (manifest.groups_found and manifest.split_given):
        return []
    return _pairs_sharing(manifest, number, lambda video: video.group)


def conflicting_labels(manifest: Manifest) -> Iterator[str]:
    """Yield a sentence for each set of identical videos that are in more than one class."""
    copies = defaultdict(list)
    for video in manifest.videos:
        copies[video.sha256].append(video)
    for videos in copies.values():
        one_a_class = {video.label: video.id for video in videos}
        if len(one_a_class) > 1:
            yield f"These are one video with different labels: {some(one_a_class.values(), 10)}."
