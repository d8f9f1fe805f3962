"""What a user's code reads as it runs: files, the lists of folders, variables of the environment.

An audit hook sees what Python opens. Compiled libraries open files unseen, so a file also counts if
the code holds its name.
"""

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from actbench._utils import user_files
from actbench._utils.records import digest, hash_once
from actbench._utils.user_files import LIBRARY_FOLDERS, package_of

_ABSENT = "absent"
_UNKNOWN = "unknown"  # it changed while it was in use, or cannot be read. It equals nothing
_VARIABLE = "$"  # starts the name of one
_ANY_MODULE = ""  # stands for a thread in which only a library's code runs
_NOT_DATA = (*(os.path.join(folder, "") for folder in LIBRARY_FOLDERS), "/dev/", "/proc/", "/sys/")  # noqa: PTH118
_SEEKERS = ("importlib.metadata", "zipimport", "pkgutil")
_IMPORTERS = ("importlib._bootstrap_external", "_frozen_importlib_external")
_MAX_NAME_LENGTH = 1000

_Stamp = tuple[int, ...] | None

_watched: dict[str, dict[str, _Stamp]] = {}  # by module: each name that it read, as it then was
_named: dict[str, _Stamp] = {}
_written: set[str] = set()


@dataclass(frozen=True)
class Reach:
    """The modules of some code, and the files and variables whose names it holds."""

    modules: frozenset[str]
    names: frozenset[str]


@dataclass(frozen=True, order=True)
class Dependency:
    """Something that was read, and what it then held."""

    name: str  # a path as the code gave it, or $VARIABLE
    folder: str  # the working directory, if the path is relative
    sha256: str

    @property
    def place(self) -> str:
        """What the code would read now or, if it is not in this working directory, what it read."""
        return self.name if Path(self.name).exists() else str(Path(self.folder, self.name))


def _stamp(name: str) -> _Stamp:
    try:
        status = Path(name).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _contents_digest(name: str) -> str:
    if name.startswith(_VARIABLE):
        value = os.environ.get(name.removeprefix(_VARIABLE))
        return _ABSENT if value is None else digest(value)
    path = Path(name).absolute()
    try:
        if path.is_dir():
            return digest(sorted(child.name for child in path.iterdir()))
        if path.is_file():
            return hash_once(path, _stamp(name))
        return _UNKNOWN if path.exists() else _ABSENT
    except OSError:
        return _UNKNOWN


def as_it_is_now(name: str) -> Dependency:
    """Return a file, a folder or a variable with what it holds."""
    is_relative = not name.startswith(_VARIABLE) and not Path(name).is_absolute()
    return Dependency(name, str(Path.cwd()) if is_relative else "", _contents_digest(name))


def changed(read: Iterable[Dependency], may_be_gone: bool = False) -> list[str]:
    """Return the names of those that are not known to be as they were."""
    names = []
    for dependency in read:
        now = _contents_digest(dependency.place)
        is_same = now == dependency.sha256 != _UNKNOWN
        if not is_same and not (may_be_gone and now == _ABSENT):
            names.append(dependency.name)
    return names


def files_named(strings: Collection[str], homes: Collection[Path]) -> set[str]:
    """Return the files that some strings name, in the working directory or beside the code.

    A folder stands for its safetensors files, which `from_pretrained` reads with compiled code.
    """
    found: set[str] = set()
    # Below the working directory a name stays relative, so that a project can be moved.
    here = Path.cwd()
    homes = [home.relative_to(here) if home.is_relative_to(here) else home for home in homes]
    for text in strings:
        if text.strip("./") and len(text) < _MAX_NAME_LENGTH:
            places = [os.path.expanduser(text), *(str(home / text) for home in homes)]  # noqa: PTH111
            found.update(filter(os.path.isfile, places))
            for folder in filter(os.path.isdir, places):
                found.update(map(str, Path(folder).glob("*.safetensors")))
    return {name for name in found if not name.startswith(_NOT_DATA)}


def variables_named(strings: Collection[str]) -> set[str]:
    """Return the names of dependencies for those strings that may be variables' names."""
    return {_VARIABLE + text for text in strings if text.isidentifier()}


def _reader(frame: FrameType | None, is_listing: bool) -> str | None:
    """Return the watched module on whose behalf a frame reads, or None if it is no such read."""
    while frame:
        name = frame.f_globals.get("__name__")
        if name in _watched:
            return str(name)
        is_seeking_a_module = name in _SEEKERS or (is_listing and name in _IMPORTERS)
        is_ours = package_of(name) == "actbench" and name != user_files.__name__
        if is_ours or is_seeking_a_module:
            return None
        frame = frame.f_back
    return _ANY_MODULE


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watched or event not in ("open", "os.listdir", "os.scandir", "os.rename"):
        return
    path = arguments[1] if event == "os.rename" else arguments[0]
    if isinstance(path, int):  # an open file
        return
    name = os.fsdecode(path or ".")
    if name.startswith(_NOT_DATA) or ".actbench-staging" in name:
        return
    module = _reader(sys._getframe().f_back, is_listing=event != "open")
    if module is None:
        return
    if event == "os.rename" or (event == "open" and arguments[2] & os.O_CREAT):
        _written.add(os.path.abspath(name))  # noqa: PTH100
        return
    if (file := Path(name)).parent.name == "__pycache__":  # it stands for its source
        name = str(file.parent.with_name(file.name.partition(".")[0] + ".py"))
    _watched[module].setdefault(name, _stamp(name))


@cache
def _add_hook() -> None:
    sys.addaudithook(_on_event)  # which can never be removed


def watch(reach: Reach) -> None:
    """From now on, note what some code reads."""
    _add_hook()
    for module in (_ANY_MODULE, *reach.modules):
        _watched.setdefault(module, {})
    for name in reach.names:
        _named.setdefault(name, _stamp(name))


def recorded(reaches: Collection[Reach], skip: Collection[str] = ()) -> list[Dependency]:
    """Return what some code names, and what any code in its modules has read. It wrote none."""
    stamps = {name: _named.get(name) for reach in reaches for name in reach.names}
    for module in {module for reach in reaches for module in (_ANY_MODULE, *reach.modules)}:
        stamps |= _watched.get(module, {}).copy()
    found = []
    for name in sorted(stamps.keys() - skip):
        stamp = stamps[name]
        if os.path.abspath(name) in _written:  # noqa: PTH100
            continue
        now = as_it_is_now(name)
        was_edited = stamp and Path(name).is_file() and stamp != _stamp(name)
        found.append(Dependency(name, now.folder, _UNKNOWN) if was_edited else now)
    return found


def forget() -> None:
    """Stop watching."""
    for noted in (_watched, _named, _written):
        noted.clear()
