"""Versioned JSON records, and digests of plain values."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from actbench.errors import CacheError, InputError

T = TypeVar("T")

adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> tuple[int, int]:
    """Size and time of change. While they hold, the file is not hashed again."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@cache
def _hash_once(path: Path, stamp: tuple[int, int]) -> str:
    return hash_file(path)


def weights_digest(name: str) -> str:
    if not (path := Path(name).expanduser().resolve()).is_file():
        raise InputError(f"The weights {name} are not a file.")
    return _hash_once(path, file_stamp(path))


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def check_format(path: Path, found: object, known: int) -> None:
    if found not in range(1, known + 1):
        raise CacheError(
            f"{path} has format {found!r}, and this release reads up to {known}. Upgrade actbench."
        )


def write_record(path: Path, record: Any, version: int) -> None:
    fields = adapter(type(record)).dump_python(record, mode="json")
    path.write_text(json.dumps({"format": version, **fields}), encoding="utf-8")


def read_record(path: Path, kind: type[T], version: int, remedy: str) -> T:
    try:
        fields = json.loads(path.read_bytes())
        check_format(path, fields["format"], version)
        record: T = adapter(kind).validate_python(fields)
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise CacheError(f"{path} is damaged ({cause}). {remedy}") from error
    return record
