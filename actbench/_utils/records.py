"""Versioned JSON records, and digests of plain values."""

import hashlib
import json
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from actbench.errors import CacheError, InputError, option

T = TypeVar("T")
Stamp = tuple[int, ...]  # quick to get, and it changes when a file does

adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)

# The start of a JSON list, or of an object whose first key is not a record's.
_FOREIGN_START = re.compile(r'\s*(\[|\{\s*"(?!format"\s*:\s*\d)[^"]*"\s*:\s*\S)')


def digest(value: Any) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> tuple[int, int]:
    """Return a file's size and time of change. While they hold, it is not hashed again."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Fingerprint:
    """A file's hash, and the stamp that the file had when it was read."""

    sha256: str
    stamp: Stamp


class HashCache:
    """Hashes files, and reads one again only when its stamp has changed."""

    def __init__(
        self,
        stamp_of: Callable[[Path], Stamp] = file_stamp,
        hash_of: Callable[[Path], str] = hash_file,
    ) -> None:
        self._stamp_of = stamp_of
        self._hash_of = hash_of
        self._seen: dict[Path, Fingerprint] = {}

    def fingerprint(self, path: Path, stored: Fingerprint | None = None) -> Fingerprint:
        """Return a file's fingerprint as it is now. `stored` is one that a record has kept."""
        stamp = self._stamp_of(path)
        for known in (stored, self._seen.get(path)):
            if known and known.stamp == stamp:
                return known
        self._seen[path] = found = Fingerprint(self._hash_of(path), stamp)
        return found


_WEIGHTS = HashCache()


@lru_cache(maxsize=100_000)
def hash_once(path: Path, stamp: tuple[int, ...] | None) -> str:
    """Return `hash_file`, which is computed again only for another stamp."""
    return hash_file(path)


def weights_digest(name: str) -> str:
    """Return the SHA-256 of a user's file of weights, which is read again only if it changes."""
    path = Path(name).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"The weights {name} are not a file.")
    return _WEIGHTS.fingerprint(path).sha256


def first_problem(error: ValidationError) -> str:
    """Return the first of pydantic's complaints, as `field: message`."""
    problem = error.errors()[0]
    # In a union such as a number or "auto", pydantic also names the member that it tried.
    where = ".".join(str(part) for part in problem["loc"] if "constrained-" not in str(part))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def check_format(path: Path, found: object, known: int) -> None:
    """Raise unless a stored format is one that this release reads."""
    if found not in range(1, known + 1):
        raise CacheError(
            f"{path} has format {found!r}, and this release reads up to {known}. Upgrade actbench."
        )


def is_foreign(path: Path) -> bool:
    """Return whether a file is another program's JSON, rather than a whole or damaged record.

    A workspace may be a project's folder, with large files of its own, so only the start is read.
    """
    if not path.is_file():
        return path.exists()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _FOREIGN_START.match(file.read(1024)) is not None


@contextmanager
def atomic_write(target: Path, unfinished: Path | None = None) -> Iterator[Path]:
    """Yield a path to write a file or a folder at, and then rename that to `target` in one step.

    A file replaces an earlier one. A folder gives way to one that another writer has put there.
    If the block fails, `target` stays as it was and nothing is left.

    Args:
        target: Its parent is made if need be.
        unfinished: The path to yield, on the target's disk, where something will clear away
            what a killed process leaves. Default: a hidden name beside the target.
    """
    unfinished = unfinished or target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield unfinished
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.replace(target)
        except OSError:
            if not (unfinished.is_dir() and target.is_dir()):
                raise
    finally:
        with suppress(OSError):  # it was renamed, or never made
            if unfinished.is_dir():
                shutil.rmtree(unfinished)
            else:
                unfinished.unlink()


def write_whole(path: Path, text: str) -> None:
    """Write a text file. An earlier one stays as it is until the new one is whole."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(text, encoding="utf-8")
        return
    with atomic_write(path.resolve()) as unfinished:
        unfinished.write_text(text, encoding="utf-8")


def write_record(path: Path, record: Any, version: int) -> None:
    """Write a dataclass as JSON, with its format first."""
    fields = adapter(type(record)).dump_python(record, mode="json")
    path.write_text(json.dumps({"format": version, **fields}), encoding="utf-8")


def read_record(path: Path, kind: type[T], version: int, remedy: str) -> T:
    """Return the dataclass that `write_record` wrote, or raise an error that ends in `remedy`."""
    try:
        fields = json.loads(path.read_bytes())
        check_format(path, fields["format"], version)
        record: T = adapter(kind).validate_python(fields)
    except (CacheError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
        if is_foreign(path):  # the remedy may be to delete it
            raise CacheError(
                f"{path} is not actbench's file. Move it, or choose another workspace with"
                f" {option('home')}."
            ) from error
        if isinstance(error, CacheError):
            raise
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise CacheError(f"{path} is damaged ({cause}). {remedy}") from error
    return record


NOT_IN_KEY = {"key": False}  # the metadata of a field that another field stands for
_NEUTRAL = "neutral"


def added_later(neutral: T, default: Any = MISSING) -> T:
    """Declare a dataclass field that stays out of keys while its value is `neutral`.

    Args:
        neutral: The value with which the code behaves as it did before it had the field.
        default: The field's default, if that is not `neutral`.
    """
    if default is MISSING:
        default = neutral
    return cast(T, field(default=default, metadata={_NEUTRAL: neutral}))


def is_in_key(declared: Field[Any], value: Any) -> bool:
    """Return whether a field that has this value belongs in a key."""
    if declared.metadata == NOT_IN_KEY:
        return False
    return _NEUTRAL not in declared.metadata or value != declared.metadata[_NEUTRAL]


def neutral_values(parameter_class: Any) -> dict[str, Any]:
    """Return the values that fields have when a stored key leaves them out."""
    return {
        declared.name: declared.metadata[_NEUTRAL]
        for declared in fields(parameter_class)
        if _NEUTRAL in declared.metadata
    }


def key_values(parameters: Any) -> dict[str, Any]:
    """Return the fields of a dataclass that belong in a key, with nested ones as dicts.

    Its property `key_overrides`, if it has one, adds what the fields only point to, such as the
    digest of a file.
    """
    values = {}
    for declared in fields(parameters):
        value = getattr(parameters, declared.name)
        if is_in_key(declared, value):
            values[declared.name] = _plain(value)
    return values | getattr(parameters, "key_overrides", {})


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return key_values(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value
