"""Hashing files, writing them atomically, and finding those that ship with the package."""

import hashlib
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from actbench.errors import InputError

Stamp = tuple[int, ...]  # quick to get, and it changes when a file does

_PACKAGE = Path(__file__).parents[1]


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


def weights_digest(name: str) -> str:
    """Return the SHA-256 of a user's file of weights, which is read again only if it changes."""
    path = Path(name).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"The weights {name} are not a file.")
    return _WEIGHTS.fingerprint(path).sha256


def numbers_first(name: str) -> list[str | int]:
    """Return a key that sorts ep2.pt before ep10.pt."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name))]


def long_path(path: Path) -> Path:
    """Return the path in the form below which Windows allows more than 259 characters."""
    if sys.platform != "win32" or path.drive.startswith("\\\\?"):
        return path
    text = str(path.resolve())
    is_on_network = text.startswith("\\\\")
    return Path(rf"\\?\UNC{text[1:]}" if is_on_network else rf"\\?\{text}")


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


def shipped_files(folder: str) -> dict[str, Path]:
    """Return the TOML files of `splits` or `tasks`, by name. A checkout has them at its top."""
    root = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
    return {path.stem: path for path in sorted((root / folder).glob("*.toml"))}
