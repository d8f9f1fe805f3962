"""Reads the start and end of each row's clip, as seconds, clock times or frame numbers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from actbench.readers.labels.listing import TIME_ROLES, Column, Listing
from actbench.readers.roles import Roles, words
from actbench.readers.table import MAYBE_THOUSANDS, whole_number
from actbench.video.clip import Segment, VideoMetadata, seconds_text

_MAX_LINES_NAMED = 10
_EDGE_WORDS = {
    **dict.fromkeys(("start", "begin", "onset"), "start"),
    **dict.fromkeys(("end", "stop", "offset"), "end"),
}
_UNIT_MS = {
    **dict.fromkeys(("s", "ss", "sec", "secs", "second", "seconds"), 1000),
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 1),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60_000),
}
_CLOCK_WORDS = {"hh", "mm", "h", "m", "hour", "hours", "hr", "hrs"}
_DECIMAL_SECONDS = re.compile(r"\bs(s|ec|ecs|econds)?[.,]m(s|sec|illis|illiseconds)\b", re.I)
_FRAME_WORDS = {"frame", "frames"}
_FILLER_WORDS = {"time", "timestamp", "t", "in", "at", "clip", "segment", "action", "event"}
_FILLER_WORDS |= {"hh", "mm", "h", "m", "idx", "index", "no", "number"}
_JOINED_HEADING = re.compile(r"(t|time|frame)?(start|begin|end|stop)(time|frame)?")
_CLOCK = re.compile(r"(?:(?:0 days )?(\d{1,3}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]?\d(?:[.,]\d+)?)")
_PLAIN = re.compile(r"((?:\d{1,12}(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?0?\d)?)\s*([a-z]*)")


@dataclass(frozen=True)
class TimeColumns:
    """The names of the columns that say which part of its file each row means."""

    start: str
    end: str
    in_frames: bool


def _heading_words(name: str) -> list[str]:
    """Return a heading's words, with those such as `starttime` parted."""
    found: list[str] = []
    for word in words(name):
        joined = _JOINED_HEADING.fullmatch(word)
        found += filter(None, joined.groups()) if joined else [word]
    return found


def time_role_named(name: str) -> str | None:
    """Return the role that a heading such as `Start time (s)` or `end_frame` names, if any."""
    names = set(_heading_words(name)) - _FILLER_WORDS - _UNIT_MS.keys()
    edges = names - _FRAME_WORDS
    if len(edges) != 1 or not edges <= _EDGE_WORDS.keys():
        return None
    edge = _EDGE_WORDS[edges.pop()]
    return f"{edge}_frame" if names & _FRAME_WORDS else edge


def _without_repeats(found: dict[str, str], columns: Sequence[Column]) -> dict[str, str]:
    """Keep one of the columns that give the same times in several formats, as ELAN's do."""
    values = {column.name: column.values for column in columns}
    first: dict[object, str] = {}
    for name, role in found.items():
        unit_ms = _unit_ms(name)
        try:
            times = tuple(cell and _milliseconds(cell, unit_ms) for cell in values[name])
        except ValueError:
            return found
        first.setdefault((role, times), name)
    return {name: found[name] for name in first.values()}


def time_roles(columns: Sequence[Column], roles: Roles) -> dict[str, list[str]]:
    """Return the roles that each column of times may have. One such as `End - PAL` has two."""
    names = [column.name for column in columns if not column.is_level and not column.is_lists]
    found = {name: role for name in names if (role := roles.among(name, TIME_ROLES))}
    free = [name for name in names if not roles.peek(name)]
    if len(found) < 2:
        found |= {name: role for name in free if (role := time_role_named(name))}
        found = _without_repeats(found, columns)
    if found:
        return {name: [role] for name, role in found.items()}
    return {
        name: [edge, f"{edge}_frame"]
        for name in free
        for word in _heading_words(name)
        if (edge := _EDGE_WORDS.get(word))
    }


def time_columns(candidates: Mapping[str, list[str]]) -> TimeColumns | None:
    """Return the start and the end, if `time_roles` found just those, and of one kind."""
    by_role = {role: name for name, roles in candidates.items() for role in roles}
    for start, end in (("start", "end"), ("start_frame", "end_frame")):
        if len(candidates) == 2 and by_role.keys() == {start, end}:
            return TimeColumns(by_role[start], by_role[end], in_frames=start == "start_frame")
    return None


def _milliseconds(cell: str, unit_ms: int | None) -> int:
    """Return a time such as `90.5`, `90,5 s`, `1:30.5` or `0:01:30.5`."""
    clock = _CLOCK.fullmatch(cell)
    plain = _PLAIN.fullmatch(cell.lower())
    if clock:
        minutes = 60 * int(clock[1] or 0) + int(clock[2])
        value = 1000 * (60 * minutes + Decimal(clock[3].replace(",", ".")))
    elif plain and plain[2] in ("", *_UNIT_MS):
        number = Decimal(plain[1].replace(",", "."))
        unit_ms = _UNIT_MS.get(plain[2], unit_ms)
        if unit_ms is None and number:
            raise ValueError(
                f"has the time {cell[:40]!r}, and its heading names no single unit of s, ms or min."
                " Write it as 0:01:30.5, or rename the column"
            )
        value = number * (unit_ms or 0)
    else:
        raise ValueError(f"has the time {cell[:40]!r}, which is not like 90.5, 1:30.5 or 0:01:30.5")
    return int(value.to_integral_value(ROUND_HALF_UP))


def _frame_number(cell: str) -> int:
    number = whole_number(cell)
    if number is None or number < 0:
        raise ValueError(f"has the frame {cell[:40]!r}, which is not a whole number from 0")
    return number


def _unit_ms(name: str) -> int | None:
    """Return the milliseconds in a heading's unit, by default a second, or None if it is unclear.

    In ELAN's `ss.msec`, the milliseconds are the digits after the point.
    """
    names = words(_DECIMAL_SECONDS.sub("s", name.replace("_", " ")))
    units = {_UNIT_MS[word] for word in names if word in _UNIT_MS}
    if len(units) > 1 or _CLOCK_WORDS.intersection(names):
        return None
    return units.pop() if units else 1000


def _segment(start: str, end: str, times: TimeColumns) -> Segment | None:
    if not start and not end:
        return None
    if not start or not end:
        lacking = "end" if start else "start"
        raise ValueError(f"has no {lacking}. Give both, or neither for the whole file")
    if times.in_frames:
        segment = Segment(_frame_number(start), _frame_number(end), "frames")
    else:
        first = _milliseconds(start, _unit_ms(times.start))
        segment = Segment(first, _milliseconds(end, _unit_ms(times.end)), "ms")
    if segment.end <= segment.start:
        raise ValueError(f"ends at {end}, which is not after its start, {start}")
    return segment


def lines_error(faults: Sequence[str]) -> str:
    """Return the first faults, a line each, and how many more there are."""
    lines = list(faults[:_MAX_LINES_NAMED])
    if len(faults) > _MAX_LINES_NAMED:
        lines.append(f"{len(faults) - _MAX_LINES_NAMED:,} more lines have such faults")
    return ".\n".join(lines)


def _doubtful_commas(listing: Listing, rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Yield a fault for each time such as 1,500, unless others show its comma to be decimal."""
    with_comma = [cell for row in rows for cell in row if "," in cell and ":" not in cell]
    with_point = any("." in cell for row in rows for cell in row)
    is_whole_too = any(cell.isdecimal() for row in rows for cell in row)
    has_decimal_comma = not all(map(MAYBE_THOUSANDS.fullmatch, with_comma))
    if not has_decimal_comma and (with_point or is_whole_too):
        for video, row in zip(listing.videos, rows, strict=True):
            for cell in filter(MAYBE_THOUSANDS.fullmatch, row):
                yield f"{video.place} has {cell!r}, whose comma may mark thousands. Use a point"


def read_segments(listing: Listing, times: TimeColumns | None) -> list[Segment | None]:
    """Return each row's segment, or None for a whole file. Raise ValueError for the bad lines."""
    if times is None:
        return [None] * len(listing.videos)
    starts, ends = (listing.column(name).values for name in (times.start, times.end))
    rows = list(zip(starts, ends, strict=True))
    segments = []
    faults = [] if times.in_frames else list(_doubtful_commas(listing, rows))
    for video, (start, end) in zip(listing.videos, rows, strict=True):
        try:
            segments.append(_segment(start, end, times))
        except ValueError as error:
            faults.append(f"{video.place} {error}")
    if faults:
        raise ValueError(lines_error(faults))
    return segments


def segments_note(times: TimeColumns, segments: Sequence[Segment | None]) -> str:
    """Return how the times were understood."""
    first = next(filter(None, segments), None)
    note = f"Segments, from the columns {times.start!r} and {times.end!r}"
    if first is None:
        return f"{note}: none."
    start, end = first.bounds
    span = f"frame {start} up to frame {end}" if times.in_frames else f"{start} s up to {end} s"
    return f"{note}: the first is from {span}, which is not included."


def misfit(segment: Segment, metadata: VideoMetadata, file_name: str) -> str | None:
    """Return why a segment is not within its file, if it is not. A time may be a frame over."""
    if segment.unit == "frames":
        if segment.end > metadata.frames:
            return f"ends at frame {segment.end:,}, and {file_name} has {metadata.frames:,} frames"
        return None
    if metadata.fps is None:
        return f"has times, but {file_name} has no frame rate. Give start_frame and end_frame"
    a_frame_over_ms = metadata.duration_ms + 1000 / metadata.fps
    if segment.start >= metadata.duration_ms or segment.end >= a_frame_over_ms:
        length = seconds_text(metadata.duration_ms)
        return f"ends at {seconds_text(segment.end)} s, and {file_name} lasts {length} s"
    return None
