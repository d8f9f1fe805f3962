"""A JSON list of objects, or JSON Lines, as a sheet with a column for each key."""

import json
import re
from collections.abc import Iterator
from typing import Any

from actbench.readers.csv_io import Row, Sheet, plain_text
from actbench.readers.labels.columns import role_named
from actbench.readers.roles import Roles, map_option

SUFFIXES = (".json", ".jsonl", ".ndjson")
_MAX_KEYS = 1000
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def _records(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each record with the line on which it starts."""
    decoder = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None)
    if text.lstrip().startswith("["):
        decoder.decode(text)  # so that a file which was cut between two records is refused
    line = 1
    start = 0
    end = 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        record, end = decoder.raw_decode(text, start)
        yield line, record


def _cell(line: int, key: str, value: Any, roles: Roles) -> str:
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, list | dict) and (roles.peek(key) or role_named(key)) == "label":
        raise ValueError(
            f"line {line} has {len(value)} values for {key!r}, and a video has one class."
            f" If that is not the class, give {map_option(key, 'ignore')}"
        )
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value)


def json_sheet(text: str, roles: Roles) -> Sheet:
    """Return the records as rows. A key that a record lacks gives an empty cell."""
    try:
        records = list(_records(plain_text(text)))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not JSON: {error.msg.lower()}") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not records:
        raise ValueError("it lists no videos")
    example = 'an object for each video, such as {"video": "a.mp4", "label": "wave"}'
    for line, record in records:
        if not isinstance(record, dict):
            raise ValueError(f"line {line} has {json.dumps(record)[:40]}. Give {example}")
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    is_mapping = (
        len(records) == 1 and text.lstrip().startswith("{") and not any(map(role_named, keys))
    )
    if is_mapping or len(keys) > _MAX_KEYS:
        raise ValueError(f"it is no list of videos. Give {example}, or give classes to --classes")
    rows = [
        Row(line, [_cell(line, key, record.get(key), roles) for key in keys])
        for line, record in records
    ]
    return Sheet(keys, rows, [])
