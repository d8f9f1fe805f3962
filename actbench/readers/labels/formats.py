"""Reads labels files of every format as a `Listing`.

A file is a list with no header, or a table. Kinetics, Something-Something and Hugging Face each
have a table of their own, which is known by its headings.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from actbench._utils.text_table import from_spreadsheet_text
from actbench.errors import InputError, abbreviate, command, option
from actbench.readers.files import is_video
from actbench.readers.labels.columns import HEADINGS, VIDEO_HEADINGS, Doubts, marks_header, side_of
from actbench.readers.labels.listing import (
    Column,
    Folders,
    Listing,
    joined,
    level_columns,
    listed_video,
    short_names,
    with_files,
)
from actbench.readers.labels.plain_list import NO_HEADER, read_plain_list
from actbench.readers.labels.segments import time_role_named
from actbench.readers.roles import IGNORE, Roles, folded, heading_key, only_column
from actbench.readers.table import (
    Sheet,
    describe_lines,
    is_json,
    parse_json,
    parse_table,
    read_text,
    whole_number,
    wrap_errors,
)

EXPORT_RECORD = "actbench-export.json"
EXPORT_CLASSES = "classes.txt"
_EXPORT_LIST = re.compile(r".+_(train|val|test)_split_\d+_rawframes\.txt")
_METADATA_FILES = ("metadata.csv", "metadata.jsonl")  # Hugging Face's
_METADATA_VIDEO = "file_name"
_MAX_HEADER_BYTES = 65536
_KINETICS_HEADINGS = ("youtube_id", "time_start", "time_end")
_UNITS_BUT_SECONDS = ("ms", "msec", "milliseconds", "min", "minutes", "frame", "frames")

_LIST_COLUMN = "list"


def read_labels(paths: Sequence[Path], folders: Folders, roles: Roles) -> Listing:
    """Return the videos that labels files list, with their columns and those of their folders.

    The names of several files are a column too, which is how one list a side gives a split.
    """
    names = short_names(paths) if len(paths) > 1 else [""]
    listings = []
    for path, name in zip(paths, names, strict=True):
        with wrap_errors(path, "labels"):
            listing = _read_file(path, folders, roles)
            base = path.parent if _is_metadata_inside(path, folders) else None
            listing = with_files(listing, folders, side_of(name or path.name, roles), base)
        videos = [replace(video, list_name=name) for video in listing.videos]
        listings.append(replace(listing, videos=videos))
    listing = joined(listings) if len(listings) > 1 else listings[0]
    videos = listing.videos

    taken = {folded(column.name) for column in listing.columns}
    sources = [folders.names.get(video.folder, "") for video in videos]
    levels = level_columns(sources, [video.parts[:-1] for video in videos])
    columns = [*listing.columns, *(level for level in levels if level.name not in taken)]
    if len(paths) > 1:
        name = f"{_LIST_COLUMN}0" if _LIST_COLUMN in taken else _LIST_COLUMN
        columns.append(Column(name, [video.list_name for video in videos], is_lists=True))

    unused = list(listing.unused)
    listed = {(video.folder, video.parts) for video in videos}
    found = folders.contents.videos
    unlisted = ["/".join(file.parts) for file in found if (file.folder, file.parts) not in listed]
    if unlisted and any(video.folder for video in videos):
        unused.append(f"videos that the labels do not list ({abbreviate(unlisted)})")
    return replace(listing, columns=columns, unused=unused)


def read_foreign_list(path: Path, side: str, folders: Folders, roles: Roles) -> Listing:
    """Return the rows of a list whose paths may be those of another machine."""
    with wrap_errors(path, "list"):
        listing = _read_file(path, folders, roles)
        videos = [
            folders.only_one(row, folders.by_ending.find(row.written), side)
            for row in listing.videos
        ]
    return replace(listing, videos=videos)


def labels_inside(folders: Folders, roles: Roles) -> tuple[list[Path], Path | None]:
    """Return the labels that come with the videos, and their classes, if a format says where."""
    paths = [file.path for file in folders.contents.files if file.path]
    export = next((path.parent for path in paths if path.name == EXPORT_RECORD), None)
    videos = [video.path for video in folders.contents.videos if video.path]
    # An export that only lies somewhere beside the videos does not label them.
    if export and all(video.is_relative_to(export) for video in videos):
        lists = sorted(path for path in export.iterdir() if _EXPORT_LIST.fullmatch(path.name))
        if not lists:
            raise InputError(
                f"The export in {export} has not finished. Run `{command('export')}` again."
            )
        return lists, export / EXPORT_CLASSES
    metadata = filter(_is_metadata, paths)
    return [path for path in metadata if not roles.among(path.name, [IGNORE])], None


def _is_metadata(path: Path) -> bool:
    """Return whether a file has the name and the key by which Hugging Face finds labels."""
    if path.name not in _METADATA_FILES or not path.is_file():
        return False
    with path.open("rb") as file:
        return _METADATA_VIDEO.encode() in file.readline(_MAX_HEADER_BYTES)


def _is_metadata_inside(path: Path, folders: Folders) -> bool:
    """Return whether a file is Hugging Face's and among the videos, whose paths start by it."""
    return _is_metadata(path) and any(path.is_relative_to(folder) for folder in folders.paths)


def _read_file(path: Path, folders: Folders, roles: Roles) -> Listing:
    """Return a file's rows, whose videos have not been looked for."""
    text = read_text(path, roles)
    if is_json(path):
        sheet = parse_json(text)
        _check_records(sheet, text, roles)
        if {"id", "template"} <= sheet.columns.keys():
            return _something_something(sheet)
    elif listing := read_plain_list(text, folders, roles):
        return listing
    else:
        sheet = parse_table(text, lambda cell: marks_header(cell, roles))
    _check_headings(sheet)

    mapped = {name: "video" for name in sheet.columns if roles.among(name, ["video"])}
    video = only_column("video", mapped)
    headings = set(map(folded, sheet.columns))
    if not video and _METADATA_VIDEO in sheet.columns and _is_metadata_inside(path, folders):
        video = _METADATA_VIDEO
    if not video and headings >= set(_KINETICS_HEADINGS) and "video" not in headings:
        return _kinetics(sheet, folders)
    video = video or _video_column(sheet, roles)
    return _listing(sheet, sheet.columns[video], used=[video])


# Tables


def _listing(sheet: Sheet, videos: Sequence[str], used: Collection[str]) -> Listing:
    """Return a sheet's videos, and the columns that its format has not used up."""
    columns = []
    for name, cells in sheet.columns.items():
        unit = sheet.units.get(name, "").strip("()[]").lower()
        heading = f"{name} ({unit})" if unit in _UNITS_BUT_SECONDS else name
        if name not in used:
            columns.append(Column(heading, list(map(from_spreadsheet_text, cells))))
    return Listing(
        videos=list(map(listed_video, sheet.lines, map(from_spreadsheet_text, videos))),
        columns=columns,
        unused=[describe_lines(sheet.skipped)] if sheet.skipped else [],
    )


def _check_headings(sheet: Sheet) -> None:
    if any(map(is_video, sheet.columns)):
        raise ValueError(NO_HEADER)
    for name, count in Counter(map(folded, sheet.columns)).items():
        if count > 1:
            raise ValueError(f"two columns are named {name!r}. Rename one")


def _video_column(sheet: Sheet, roles: Roles) -> str:
    """Return the column whose heading says that it holds the videos, or ask."""
    free = [name for name, cells in sheet.columns.items() if any(cells) and not roles.peek(name)]
    unknown = [name for name in free if not HEADINGS.role(name) and not time_role_named(name)]
    # `id` may as well count the rows, so it is the videos only if nothing else can be.
    ranks = [*VIDEO_HEADINGS, ["id", "name"] if len(unknown) == 1 else []]
    named: list[str] = []
    for rank in ranks:
        named = named or [name for name in free if heading_key(name) in map(heading_key, rank)]
    if len(named) == 1:
        return named[0]

    doubts = Doubts(["it is not clear which column holds the videos"])
    has_label = "label" in HEADINGS.assign(sheet.columns, roles).values()
    other_roles = ["group", "split"] if has_label else ["label", "group", "split"]
    for name in named or unknown:
        doubts.offer_roles(
            Column(name, sheet.columns[name]), "video", *([] if named else other_roles)
        )
    raise doubts.error()


def _check_records(sheet: Sheet, text: str, roles: Roles) -> None:
    """Raise for JSON that is often taken for labels, and holds none."""
    if list(sheet.columns) == ["id"]:
        raise ValueError(
            "it has ids but no labels. Something-Something has those of its test videos in"
            " test-answers.csv"
        )
    is_one_object = len(sheet.lines) == 1 and text.lstrip().startswith("{")
    if is_one_object and not any(marks_header(key, roles) for key in sheet.columns):
        raise ValueError(
            'it is no list of videos. Give an object for each, such as {"video": "a.mp4", "label":'
            f' "wave"}}, or give classes to {option("classes")}'
        )


def _something_something(sheet: Sheet) -> Listing:
    """Return its clips. A class is a template without brackets, as its `labels.json` spells it."""
    free_text = [key for key in ("label", "placeholders") if key in sheet.columns]
    listing = _listing(sheet, sheet.columns["id"], used=["id", "template", *free_text])
    classes = [re.sub(r"[\[\]]", "", template) for template in sheet.columns["template"]]
    return Listing(
        listing.videos,
        [Column("label", classes), *listing.columns],
        unused=[f"the free text in {key!r}" for key in free_text],
        notes=["Labels: each 'template' without its brackets, as in Something-Something."],
    )


def _kinetics(sheet: Sheet, folders: Folders) -> Listing:
    """Return its clips, which are cut already, and are named as `ID_000010_000020.mp4` is.

    Files that are named by their id alone may be whole videos, so then the times stay columns.
    """
    spelt = {folded(name): name for name in sheet.columns}
    id_column, *times = (spelt[heading] for heading in _KINETICS_HEADINGS)
    licence = [spelt["is_cc"]] if "is_cc" in spelt else []
    ids = sheet.columns[id_column]
    names = list(map(_kinetics_name, sheet.lines, ids, *(sheet.columns[name] for name in times)))
    if any(map(folders.by_ending.find, ids)) and not any(map(folders.by_ending.find, names)):
        listing = _listing(sheet, ids, used=licence)
    else:
        listing = _listing(sheet, names, used=[*times, *licence])
        listing = replace(listing, notes=["Videos: cut already, and named as in Kinetics."])
    return replace(listing, unused=[*(f"the column {name!r}" for name in licence), *listing.unused])


def _kinetics_name(line: int, youtube_id: str, start: str, end: str) -> str:
    if not youtube_id:
        raise ValueError(f"line {line} has no youtube_id")
    for time in (start, end):
        if whole_number(time) is None:
            raise ValueError(f"line {line} has the time {time!r}, not a whole number of seconds")
    return f"{youtube_id}_{whole_number(start):06}_{whole_number(end):06}"
