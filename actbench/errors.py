"""Errors that the user can put right. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class ActbenchError(Exception):
    """Its message names the cause and the remedy."""


class InputError(ActbenchError, ValueError):
    """An argument, a name or a file is not what it must be."""


class VideoError(ActbenchError):
    """A video cannot be used."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause
        self.sha256 = ""  # of the clip, where a file has several

    def __str__(self) -> str:
        return f"Cannot use {self.path}: {self.cause}."


class DownloadError(ActbenchError):
    """No mirror gave the right file."""


class DivergedError(ActbenchError):
    """Training went wrong, so it has no result."""


class DeviceError(ActbenchError):
    """A GPU cannot be used."""


class ClusterError(ActbenchError):
    """A Dask scheduler or its workers cannot be used."""


class CacheError(ActbenchError):
    """Something stored in the workspace is missing, damaged or from a later release."""


def lookup(choices: Mapping[str, T], name: str, kind: str) -> T:
    """Return `choices[name]`, or raise an error that lists the choices and the nearest one."""
    if name in choices:
        return choices[name]
    near = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    listing = some(sorted(choices), 20) or "none"
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choices: {listing}.")


def some(names: Iterable[str], most: int = 3) -> str:
    """Return the first few names as text, and how many more there are."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
