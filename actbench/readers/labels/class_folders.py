"""Reads videos that are labelled by the folders that hold them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, takewhile

from actbench._utils.progress import pluralise
from actbench.errors import InputError, abbreviate, option
from actbench.readers.contents import VideoFile
from actbench.readers.files import VIDEO_SUFFIXES, is_gif
from actbench.readers.labels.columns import holds_sides, side_of
from actbench.readers.labels.listing import COLUMN_ROLES, Column, Folders, Listing, level_columns
from actbench.readers.roles import IGNORE, SIDES, Roles, map_option, question, side_named


def _wrappers(videos: Sequence[VideoFile]) -> list[str]:
    """Return the folders that hold everything, as an archive's top folder does."""
    levels = zip(*(video.parts[:-2] for video in videos), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    return shared[:-1] if shared and side_named(shared[-1]) else shared


def _listing(folders: Folders, roles: Roles) -> Listing:
    found = folders.contents.videos
    videos = [video for video in found if not roles.among(video.parts[-1], [IGNORE])]
    if not videos:
        raise InputError(
            f"No video is in {folders}. Their names end in {' '.join(VIDEO_SUFFIXES)}."
            " A folder of numbered pictures is a video too, and so is a TIFF of several pages."
        )
    by_folder = defaultdict(list)
    for video in videos:
        by_folder[video.folder].append(video)
    wrappers = {folder: _wrappers(held) for folder, held in by_folder.items()}
    columns = level_columns(
        sources=[folders.names[video.folder] for video in videos],
        folders=[video.parts[len(wrappers[video.folder]) : -1] for video in videos],
    )
    unused = [f"the top folder {'/'.join(parts)}" for parts in wrappers.values() if parts]
    if len(videos) < len(found):
        left_out = pluralise(len(found) - len(videos), "video")
        unused.append(f"{left_out}, as {option('mapping')} says")
    others = folders.contents.others()
    if others:
        kinds = (f"{count:,} {kind}" for kind, count in others.most_common())
        unused.append(f"files that are not taken for videos ({abbreviate(kinds, 5)})")
    return Listing(videos, columns, unused)


def _without_unlabelled(listing: Listing, name: str, below: str, roles: Roles) -> Listing:
    """Leave out folders beside a split that hold none of its classes, such as `unlabeled`."""
    level = listing.column(name)
    held = defaultdict(set)
    for folder, inner in zip(level.values, listing.column(below).values, strict=True):
        held[folder].add(inner)
    sides = {folder: side_of(folder, roles) for folder in level.distinct}
    trained = {inner for folder in sides if sides[folder] == "train" for inner in held[folder]}
    trained.discard("")
    with_classes = [folder for folder in sides if held[folder] & trained]
    if not any(sides[folder] in ("val", "test") for folder in with_classes):
        return listing
    unlabelled = [
        folder
        for folder, side in sides.items()
        if held[folder] == {""} or not (side or folder in with_classes)
    ]
    listing = listing.without(level, unlabelled, "which are in no folder of a class")
    sideless = [folder for folder in with_classes if not sides[folder]]
    if sideless:
        raise question(
            f"{abbreviate(sideless)} has classes, but is beside a split and names no side",
            [dict.fromkeys(sideless, role) for role in (*SIDES, IGNORE)],
        )
    return listing


def _label_level(listing: Listing, roles: Roles) -> Column | None:
    """Return the first level below the source folders that has no other role."""
    levels = [level for level in listing.columns if level.name != "level0"]
    free = [level for level in levels if not roles.among(level.name, COLUMN_ROLES)]
    free = [level for level in free if not holds_sides(level, roles)]
    for level, below in pairwise(free):
        only_wraps = len(set(level.values)) == 1 and all(below.values)
        if not only_wraps:
            return level
    return free[-1] if free else None


def read_class_folders(folders: Folders, roles: Roles) -> tuple[Listing, str]:
    """Return the videos with a column for each level of folders, and the level of the classes."""
    listing = _listing(folders, roles)
    names = [level.name for level in listing.columns]
    for name in names:
        listing = listing.without_ignored(name, roles)
    for name, below in pairwise(names):
        if not roles.peek(name):
            listing = _without_unlabelled(listing, name, below, roles)
    mapped = [level for level in listing.columns if roles.peek(level.name) == "label"]
    label = mapped[0] if mapped else _label_level(listing, roles)
    if label and all(label.values):
        return listing, label.name

    loose = [video for row, video in enumerate(listing.videos) if not (label and label.values[row])]
    remedy = f"Put each in a folder named for its class, or label them with {option('labels')}"
    if all(is_gif(video.parts[-1]) for video in loose):
        remedy += f". If GIFs are not clips, give {map_option('*.gif', IGNORE)}"
    sides = [level for level in listing.columns if holds_sides(level, roles)]
    if sides:
        remedy = f"The folders {abbreviate(sides[0].distinct)} look like a split. {remedy}"
    if not label and names:
        remedy += f". If {abbreviate(listing.columns[-1].distinct)} are the classes, give "
        remedy += map_option(names[-1], "label")
    raise ValueError(
        f"no class folder holds {abbreviate(video.place for video in loose)}. {remedy}"
    )
