"""Tells whether a user's code is the same as before: by its digest, and by what it has read.

The digest of a class or an object stands for it in the keys of runs and arrays. What cannot be
digested is never reused: its digest is another in every command.

The files, lists of folders and environment variables that the code reads are known only once it has
run, so they are saved beside a result as its dependencies. An audit hook sees what Python opens.
Compiled libraries open files unseen, so a file also counts if the code holds its name.
"""

import os
import secrets
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FrameType
from typing import Any, Self
from weakref import WeakSet

from actbench._utils import user_files
from actbench._utils.code_walk import CodeHasher
from actbench._utils.files import HashCache
from actbench._utils.records import digest
from actbench._utils.user_files import (
    LIBRARY_FOLDERS,
    forget_files,
    is_installed,
    package_of,
    use_helpers,
)

DIGEST_LENGTH = 20  # releases before 0.5 wrote 16, by rules that missed some edits

# It is kept on the class, so that it goes along when the class is sent to another process.
_ATTRIBUTE = "__actbench_code__"

_ABSENT = "absent"
_UNKNOWN = "unknown"  # it changed while it was in use, or cannot be read. It equals nothing
_VARIABLE = "$"  # starts the name of one
_ANY_MODULE = ""  # stands for a thread in which only a library's code runs
_NOT_DATA = (*(os.path.join(folder, "") for folder in LIBRARY_FOLDERS), "/dev/", "/proc/", "/sys/")  # noqa: PTH118
_SEEKERS = ("importlib.metadata", "zipimport", "pkgutil")
_IMPORTERS = ("importlib._bootstrap_external", "_frozen_importlib_external")
_MAX_NAME_LENGTH = 1000

_Stamp = tuple[int, ...] | None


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


@dataclass(frozen=True)
class _CodeInfo:
    """What hashing some code found."""

    digest: str
    modules: frozenset[str]  # the user's
    files: frozenset[str]  # of those modules
    names: frozenset[str]  # of the files and variables that it names
    helper_folders: tuple[Path, ...]  # of its FILE.py
    unreadable: tuple[str, ...]  # the types of the objects that the digest lacks

    def with_names(self, names: set[str]) -> Self:
        return replace(self, names=self.names | names)


class Code(str):
    """A digest. It carries what hashing found, so that whoever holds a key can watch the code."""

    info: _CodeInfo

    @classmethod
    def of(cls, info: _CodeInfo) -> Self:
        text = digest([info.digest, _command.nonce]) if info.unreadable else info.digest
        code = cls(text[:DIGEST_LENGTH])
        code.info = info
        return code


@dataclass
class _CommandState:
    """What the running command knows of users' code. A stamp is that of the first sight."""

    nonce: str = secrets.token_hex(8)
    digested: WeakSet[type] = field(default_factory=WeakSet)
    read: dict[str, dict[str, _Stamp]] = field(default_factory=dict)  # by each watched module
    named: dict[str, _Stamp] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)


_command = _CommandState()
_hashes = HashCache(stamp_of=lambda path: _stamp(str(path)) or ())
# By the digest that a class had when a command ended: what it was before, and what it had read.
_before_running: dict[str, tuple[_CodeInfo, list[Dependency]]] = {}


@contextmanager
def reading_code_anew() -> Iterator[None]:
    """Run one command, for which all code is read again. It serves as a decorator.

    A class may change its own values as it runs, as when it loads a model on first use. That is no
    edit, so the next command gives the class the digest that it had, unless more has changed.
    """
    while _command.digested:  # files may have been edited since, and a notebook's cells run
        delattr(_command.digested.pop(), _ATTRIBUTE)
    _stop_watching()
    _command.nonce = secrets.token_hex(8)
    try:
        yield
        for cls in list(_command.digested):
            before = getattr(cls, _ATTRIBUTE)
            after = _hash(cls).digest
            if after != before.digest:
                _before_running[after] = (before, dependencies_of([Code.of(before)]))
    finally:
        _stop_watching()


def nonce() -> str:
    """Return what makes this command's digests of unreadable objects unlike any other's."""
    return _command.nonce


def use_nonce(value: str) -> None:
    """Make the digests of the command that had that nonce, to work for it or to use its model."""
    _command.nonce = value or _command.nonce


# Digests


def code_digest(cls: type, settings: Any = None) -> str:
    """Return the digest of a user's class, or "" for one of actbench's own, which has a version.

    It stays the same throughout a command, even if the class fills a cache of its own. Files that
    its plain `settings` name are no part of it, but count among its dependencies.
    """
    if package_of(cls.__module__) == "actbench":
        return ""
    if _ATTRIBUTE not in vars(cls):
        info = _hash(cls)
        if info.digest in _before_running:
            before, read = _before_running[info.digest]
            if not changed(read):
                info = before.with_names({dependency.name for dependency in read})
        setattr(cls, _ATTRIBUTE, info)
        _command.digested.add(cls)
        _watch(info)
    info = getattr(cls, _ATTRIBUTE)
    strings = [value for value in _leaves(settings) if isinstance(value, str)]
    return Code.of(info.with_names(_files_named(strings, folders=())))


def value_digest(value: Any) -> str:
    """Return the digest of an object as it is now: its data, and the user's code it reaches."""
    info = _hash(value)
    _watch(info)
    return Code.of(info)


def codes_in(value: Any) -> list[Code]:
    """Return the digests of users' code among the plain values that a key is made of."""
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Code)]


def unreadable_in(codes: list[Code]) -> list[str]:
    """Return the types of the objects in that code that no digest can be made of."""
    return sorted({name for code in codes for name in code.info.unreadable})


def _hash(value: Any) -> _CodeInfo:
    package = package_of(value.__module__) if isinstance(value, type) else ""
    hasher = CodeHasher(_packages_installed_with(package) if package else set())
    hasher.add(value)
    files = _files_named(hasher.strings, hasher.source_folders)
    variables = {_VARIABLE + text for text in hasher.variables if text.isidentifier()}
    return _CodeInfo(
        digest=hasher.hash.hexdigest(),
        modules=frozenset(hasher.modules),
        files=frozenset(hasher.texts),
        names=frozenset(files | variables),
        helper_folders=tuple(hasher.helper_folders),
        unreadable=tuple(hasher.unreadable),
    )


@cache
def _packages_installed_with(package: str) -> set[str]:
    """Return the top-level packages of the distribution that holds a package."""
    if not is_installed(package):
        return {package}
    owners = metadata.packages_distributions()
    own = set(owners.get(package, ()))
    return {package} | {name for name, others in owners.items() if own.intersection(others)}


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return _leaves(list(value.values()))
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


# Dependencies


def get_ready(codes: list[Code]) -> None:
    """Give code that is about to run its own helpers, and note the files that it will open."""
    for code in codes:
        _watch(code.info)
        for folder in code.info.helper_folders:
            use_helpers(folder)


def dependencies_of(codes: list[Code], skip: Collection[str] = ()) -> list[Dependency]:
    """Return what that code names, and what any code in its modules has read. It wrote none."""
    infos = [code.info for code in codes]
    stamps = {name: _command.named.get(name) for info in infos for name in info.names}
    for module in {module for info in infos for module in (_ANY_MODULE, *info.modules)}:
        stamps |= _command.read.get(module, {}).copy()
    found = []
    for name in sorted(stamps.keys() - skip):
        stamp = stamps[name]
        if os.path.abspath(name) in _command.written:  # noqa: PTH100
            continue
        now = as_it_is_now(name)
        was_edited = stamp and Path(name).is_file() and stamp != _stamp(name)
        found.append(Dependency(name, now.folder, _UNKNOWN) if was_edited else now)
    return found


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
            return _hashes.fingerprint(path).sha256
        return _UNKNOWN if path.exists() else _ABSENT
    except OSError:
        return _UNKNOWN


def _files_named(strings: Collection[str], folders: Collection[Path]) -> set[str]:
    """Return the files that some strings name, in the working directory or beside the code.

    A folder stands for its safetensors files, which `from_pretrained` reads with compiled code.
    """
    found: set[str] = set()
    # Below the working directory a name stays relative, so that a project can be moved.
    here = Path.cwd()
    roots = [root.relative_to(here) if root.is_relative_to(here) else root for root in folders]
    for text in strings:
        if text.strip("./") and len(text) < _MAX_NAME_LENGTH:
            places = [os.path.expanduser(text), *(str(root / text) for root in roots)]  # noqa: PTH111
            found.update(filter(os.path.isfile, places))
            for folder in filter(os.path.isdir, places):
                found.update(map(str, Path(folder).glob("*.safetensors")))
    return {name for name in found if not name.startswith(_NOT_DATA)}


def _watch(info: _CodeInfo) -> None:
    """From now on, note what some code reads."""
    _add_hook()
    for module in (_ANY_MODULE, *info.modules):
        _command.read.setdefault(module, {})
    for name in info.names:
        _command.named.setdefault(name, _stamp(name))


def _stop_watching() -> None:
    forget_files()
    for noted in (_command.read, _command.named, _command.written):
        noted.clear()


@cache
def _add_hook() -> None:
    sys.addaudithook(_on_event)  # which can never be removed


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _command.read or event not in ("open", "os.listdir", "os.scandir", "os.rename"):
        return
    path = arguments[1] if event == "os.rename" else arguments[0]
    if isinstance(path, int):  # an open file
        return
    name = os.fsdecode(path or ".")
    if name.startswith(_NOT_DATA) or ".actbench-staging" in name:
        return
    module = _reading_module(sys._getframe().f_back, is_listing=event != "open")
    if module is None:
        return
    if event == "os.rename" or (event == "open" and arguments[2] & os.O_CREAT):
        _command.written.add(os.path.abspath(name))  # noqa: PTH100
        return
    if (file := Path(name)).parent.name == "__pycache__":  # it stands for its source
        name = str(file.parent.with_name(file.name.partition(".")[0] + ".py"))
    _command.read[module].setdefault(name, _stamp(name))


def _reading_module(frame: FrameType | None, is_listing: bool) -> str | None:
    """Return the watched module on whose behalf a frame reads, or None if it is no such read."""
    while frame:
        name = frame.f_globals.get("__name__")
        if name in _command.read:
            return str(name)
        is_seeking_a_module = name in _SEEKERS or (is_listing and name in _IMPORTERS)
        is_ours = package_of(name) == "actbench" and name != user_files.__name__
        if is_ours or is_seeking_a_module:
            return None
        frame = frame.f_back
    return _ANY_MODULE
