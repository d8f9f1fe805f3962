"""The digest of a user's class or object, which stands for it in the keys of runs and arrays.

What cannot be digested is never reused: its digest is another in every command.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet

from actbench._utils import dependencies
from actbench._utils.code_walk import Walk
from actbench._utils.dependencies import Dependency, Reach
from actbench._utils.records import digest
from actbench._utils.user_files import forget_files, is_installed, package_of, use_helpers

DIGEST_LENGTH = 20  # releases before 0.5 wrote 16, by rules that missed some edits

# It is kept on the class, so that it goes along when the class is sent to another process.
_ATTRIBUTE = "__actbench_code__"


@dataclass(frozen=True)
class _Walked:
    digest: str
    reach: Reach
    folders: tuple[Path, ...]  # of its FILE.py
    unreadable: tuple[str, ...]  # the types of the objects that the digest lacks

    def naming(self, names: set[str]) -> Self:
        """Return it with more dependencies."""
        return replace(self, reach=replace(self.reach, names=self.reach.names | names))


class Code(str):
    """A digest. It carries what the walk found, so that whoever holds a key can watch the code."""

    walked: _Walked

    @classmethod
    def of(cls, walked: _Walked) -> Self:
        text = digest([walked.digest, _command.nonce]) if walked.unreadable else walked.digest
        code = cls(text[:DIGEST_LENGTH])
        code.walked = walked
        return code


@dataclass
class _Command:
    nonce: str = secrets.token_hex(8)


_command = _Command()
_digested: WeakSet[type] = WeakSet()
# By the digest that a class had when a command ended: what it was before, and what it had read.
_before_running: dict[str, tuple[_Walked, tuple[Dependency, ...]]] = {}


@cache
def _packages_installed_with(package: str) -> set[str]:
    """Return the top-level packages of the distribution that holds a package."""
    if not is_installed(package):
        return {package}
    owners = metadata.packages_distributions()
    own = set(owners.get(package, ()))
    return {package} | {name for name, others in owners.items() if own.intersection(others)}


def _walk(value: Any) -> _Walked:
    package = package_of(value.__module__) if isinstance(value, type) else ""
    walk = Walk(_packages_installed_with(package) if package else set())
    walk.add(value)
    files = dependencies.files_named(walk.strings, walk.homes)
    variables = dependencies.variables_named(walk.variables)
    reach = Reach(frozenset(walk.modules), frozenset(files | variables))
    return _Walked(walk.hash.hexdigest(), reach, tuple(walk.folders), tuple(walk.unreadable))


def code_digest(cls: type, settings: Any = None) -> str:
    """Return the digest of a user's class, or "" for one of actbench's own, which has a version.

    It stays the same throughout a command, even if the class fills a cache of its own. Files that
    its plain `settings` name are no part of it, but count among its dependencies.
    """
    if package_of(cls.__module__) == "actbench":
        return ""
    if _ATTRIBUTE not in vars(cls):
        walked = _walk(cls)
        if walked.digest in _before_running:
            before, read = _before_running[walked.digest]
            if not dependencies.changed(read):
                walked = before.naming({dependency.name for dependency in read})
        setattr(cls, _ATTRIBUTE, walked)
        _digested.add(cls)
        dependencies.watch(walked.reach)
    walked = getattr(cls, _ATTRIBUTE)
    strings = [value for value in _leaves(settings) if isinstance(value, str)]
    return Code.of(walked.naming(dependencies.files_named(strings, homes=())))


def value_digest(value: Any) -> str:
    """Return the digest of an object as it is now: its data, and the user's code it reaches."""
    code = Code.of(_walk(value))
    dependencies.watch(code.walked.reach)
    return code


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return _leaves(list(value.values()))
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def codes_in(value: Any) -> list[Code]:
    """Return the digests of users' code among the plain values that a key is made of."""
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Code)]


def get_ready(codes: list[Code]) -> None:
    """Give code that is about to run its own helpers, and note the files that it will open."""
    for code in codes:
        dependencies.watch(code.walked.reach)
        for folder in code.walked.folders:
            use_helpers(folder)


def dependencies_of(codes: list[Code], skip: Collection[str] = ()) -> list[Dependency]:
    """Return what that code names, and what it has read in this command."""
    return dependencies.recorded([code.walked.reach for code in codes], skip)


def unreadable_in(codes: list[Code]) -> list[str]:
    """Return the types of the objects in that code that no digest can be made of."""
    return sorted({name for code in codes for name in code.walked.unreadable})


def nonce() -> str:
    """Return what makes this command's digests of unreadable objects unlike any other's."""
    return _command.nonce


def use_nonce(value: str) -> None:
    """Make the digests of the command that had that nonce, to work for it or to use its model."""
    _command.nonce = value or _command.nonce


def _forget_digests() -> None:
    """Have all code read again, as files may have been edited and a notebook's cells run."""
    while _digested:
        delattr(_digested.pop(), _ATTRIBUTE)
    forget_files()
    dependencies.forget()
    _command.nonce = secrets.token_hex(8)


@contextmanager
def reading_code_anew() -> Iterator[None]:
    """Run one command. It serves as a decorator.

    A class may change its own values as it runs, as when it loads a model on first use. That is no
    edit, so the next command gives the class the digest that it had, unless more has changed.
    """
    _forget_digests()
    try:
        yield
        for cls in list(_digested):
            before = getattr(cls, _ATTRIBUTE)
            after = _walk(cls).digest
            if after != before.digest:
                _before_running[after] = (before, tuple(dependencies.recorded([before.reach])))
    finally:
        forget_files()
        dependencies.forget()
