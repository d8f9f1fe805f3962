"""What a split has on both of its sides, and identical videos whose labels differ."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

from actbench._utils.progress import pluralise
from actbench.cache.video import Video
from actbench.datasets.folds import FOLDS, footage
from actbench.datasets.manifest import Manifest
from actbench.errors import abbreviate, command, option
from actbench.readers.roles import IGNORE

_CONFLICTS_SHOWN = 10
_UCF = re.compile(r"v_(\w+?)_(g\d+)_c\d+")
# In an HMDB51 name only these classes have two words, and no mark shows where the class begins.
_TWO_WORD_CLASSES = (
    "brush_hair|climb_stairs|draw_sword|fall_floor|flic_flac|kick_ball|ride_bike|ride_horse"
    "|shake_hands|shoot_ball|shoot_bow|shoot_gun|swing_baseball|sword_exercise"
)
_HMDB = re.compile(rf"(.+?)_(?:{_TWO_WORD_CLASSES}|[^_]+)_[a-z]_[a-z]{{2}}_np\d+_[a-z]{{2}}_")


def source_in_name(file_name: str) -> str | None:
    """Return the source group that a file's name gives, as the official lists would, or None."""
    if ucf := _UCF.search(file_name):
        return f"{ucf[1]}/{ucf[2]}"
    hmdb = _HMDB.match(file_name)
    return hmdb[1] if hmdb else None


Pair = tuple[Video, Video]  # one that is trained on, and one that is tested on
_SidePair = tuple[str, str]  # two fields of a `Split`, which must share no source
_TESTING = ("train", "test")
_VERBS = {"train": "trains", "validation": "validates", "test": "tests"}


def _pairs_sharing(
    manifest: Manifest, number: int, key: Callable[[Video], Hashable], sides: _SidePair = _TESTING
) -> list[Pair]:
    """Return each test video whose key is that of a training video, after one such video."""
    first, second = (getattr(manifest.splits[number - 1], side) for side in sides)
    videos = {video.id: video for video in manifest.videos}
    trained = {key(videos[video_id]): videos[video_id] for video_id in first}
    trained.pop(None, None)
    tested = [(key(videos[video_id]), videos[video_id]) for video_id in second]
    return [(trained[value], video) for value, video in tested if value in trained]


def _sentence(number: int, pair: Pair, reason: str, sides: _SidePair) -> str:
    uses = (f"{_VERBS[side]} on {video.id}" for side, video in zip(sides, pair, strict=True))
    return f"Split {number} {' and '.join(uses)}, {reason}."


def _named_source(video: Video) -> tuple[str, int] | None:
    """Return the source in a video's name, within its class, as the official lists part them."""
    source = source_in_name(video.path.name)
    return (source, video.label) if source else None


def named_source_leaks(
    manifest: Manifest, number: int, sides: _SidePair = _TESTING
) -> Iterator[str]:
    """Yield a sentence for each test video whose name gives the source of a training video."""
    for pair in _pairs_sharing(manifest, number, _named_source, sides):
        source = source_in_name(pair[1].path.name)
        yield _sentence(number, pair, f"whose names give one source, {source}", sides)


def find_leaks(manifest: Manifest, number: int, sides: _SidePair = _TESTING) -> Iterator[str]:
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
    if not manifest.groups_given or shares_footage:
        return ""
    mapping = {manifest.group_column or "COLUMN": IGNORE}
    return (
        " If the split is meant to share groups, as some published ones are, do without them:"
        f" `{command('prepare', manifest.name, mapping=mapping)}`."
    )


def validation_leaks(manifest: Manifest, number: int) -> Iterator[str]:
    """Yield a sentence for each source that a user's validation side shares with another side."""
    if manifest.splits[number - 1].validation:
        yield from find_leaks(manifest, number, ("train", "validation"))
        yield from find_leaks(manifest, number, ("validation", "test"))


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
            names = abbreviate(one_a_class.values(), 10)
            yield f"These are one video with different labels: {names}."


def _ungrouped_note(manifest: Manifest) -> str:
    """Return the warning for a dataset from a release that did not look for groups."""
    note = (
        f"{manifest.name} was prepared with no source groups, so clips of one source may be on"
        " both sides of a split, which inflates scores."
    )
    leaks = sum(
        1 for number in manifest.split_numbers for _ in named_source_leaks(manifest, number)
    )
    if leaks:
        note += f" File names show that for {pluralise(leaks, 'test video')}."
    return f"{note} Run `{command('prepare', manifest.name)}` to find the groups."


def group_notes(manifest: Manifest) -> list[str]:
    """Return where the groups came from and what they may miss. Given groups need no note."""
    if manifest.group_source == "none":
        return [_ungrouped_note(manifest)]
    if not manifest.groups_found:
        return []
    groups = pluralise(len({video.group for video in manifest.videos}), "source group")
    notes = [
        f"No groups were given, so {groups} of {pluralise(len(manifest.videos), 'video')} came from"
        f" their {manifest.group_source}. Found groups are incomplete, so scores may still be too"
        " high. If you know the people or recordings, give them as a group column with"
        f" {option('labels')}."
    ]
    if any(video.reading.segment for video in manifest.videos):
        notes.append("The segments of one file are in one group.")
    if manifest.fixed_camera_videos:
        notes.append(
            f"{manifest.fixed_camera_videos:,} videos share their view with too many to be kept"
            " together, as with a fixed camera. Of those only copies are grouped, so scores say"
            " nothing about a new place."
        )
    for number, split in enumerate(manifest.splits, 1):
        if pairs := suspected_leaks(manifest, number):
            trained, tested = pairs[0]
            notes.append(
                f"In your split {number}, {len(pairs):,} of {len(split.test):,} test videos seem to"
                f" share a source with a training video, as {tested.id} does with {trained.id}."
                f" They may only show one place. If they are of one person or recording, that"
                f" inflates scores. `{command('verify', manifest.name)}` names them all."
            )
    return notes


def split_notes(manifest: Manifest) -> Iterator[str]:
    """Yield what would spoil a score: an empty fold, a video with two labels, or a leak."""
    if not manifest.split_given and not all(split.test for split in manifest.splits):
        yield (
            f"There are too few source groups to fill {FOLDS} folds, and `run` refuses an"
            " empty one. Add recordings, or give a group column that tells apart their parts."
        )
    conflicts = conflicting_labels(manifest)
    yield from islice(conflicts, _CONFLICTS_SHOWN)
    if next(conflicts, None):
        yield f"`{command('verify', manifest.name)}` names more such videos."
    numbers = manifest.split_numbers
    if leak := next((leak for k in numbers for leak in find_leaks(manifest, k)), None):
        yield f"{leak} `run` refuses such a split, and `verify` names every pair."
    if leak := next((leak for k in numbers for leak in validation_leaks(manifest, k)), None):
        yield f"{leak} The protocol validation refuses such a split."
