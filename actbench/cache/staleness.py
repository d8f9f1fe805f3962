"""Drops the arrays that nothing can use again.

Those that a user's code computed go when a file that it read has changed. A file may be read once
and then used for every video, so the arrays of a key stand or fall together. Each writer adds
records of its own, so none waits for another.

The encoded vectors of a handcrafted method go when the run that made them ends.
"""

import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from actbench._utils.code_digest import (
    Dependency,
    as_it_is_now,
    changed,
    code_digest,
    codes_in,
    dependencies_of,
)
from actbench._utils.progress import Reporter
from actbench._utils.records import read_record
from actbench.cache.store import Cache, RecordedFlow
from actbench.errors import InputError, abbreviate, option
from actbench.representations.base import Representation, with_sources
from actbench.workspace import Workspace

FORMAT = 1
DEPENDENCIES = ".dependencies"

_CODEBOOKS_PARAMETER = b'"codebooks_sha256"'


@dataclass(frozen=True)
class _DependencyRecord:
    dependencies: tuple[Dependency, ...]


def _folder(cache: Cache, representation: Representation) -> Path:
    return cache.workspace.cache / representation.key / DEPENDENCIES


def _stored(cache: Cache, representation: Representation) -> set[Dependency]:
    remedy = f"Delete {cache.workspace.cache / representation.key}."
    paths = _folder(cache, representation).glob("*.json")
    records = [read_record(path, _DependencyRecord, FORMAT, remedy) for path in paths]
    return {dependency for record in records for dependency in record.dependencies}


def input_dependencies(cache: Cache, representation: Representation) -> set[Dependency]:
    """Return what was read for a representation and for its sources, as it is now."""
    stored = (_stored(cache, step) for step in with_sources(representation))
    return {as_it_is_now(dependency.place) for dependency in set().union(*stored)}


class DependencyLog:
    """Saves what has been read for one representation, before each of its arrays is published."""

    def __init__(self, cache: Cache, representation: Representation) -> None:
        self._cache = cache
        self.representation = representation
        self._codes = codes_in(representation.definition)
        self._saved = {dependency.name for dependency in _stored(cache, representation)}
        self._lock = threading.Lock()
        source = representation.source
        self._inherited = input_dependencies(cache, source) if source else set()

    def save(self) -> None:
        with self._lock:
            inherited = {
                dependency for dependency in self._inherited if dependency.name not in self._saved
            }
            new = sorted(inherited.union(dependencies_of(self._codes, skip=self._saved)))
            if new:
                path = _folder(self._cache, self.representation) / f"{uuid.uuid4().hex}.json"
                self._cache.workspace.save_record(path, _DependencyRecord(tuple(new)), FORMAT)
                self._saved.update(dependency.name for dependency in new)


def _drop(cache: Cache, representation: Representation) -> None:
    """Delete all the arrays of a representation, in one step."""
    folder = cache.workspace.cache / representation.key
    if folder.exists():
        with cache.workspace.staging() as staging:
            shutil.move(folder, staging)


def drop_stale(cache: Cache, representation: Representation, reporter: Reporter) -> None:
    """Delete the arrays of a representation and of its sources for which a file has changed."""
    steps = list(with_sources(representation))
    # Without the code that made them, the files that it read may be missing too.
    has_no_code = any(isinstance(step, RecordedFlow) for step in steps)
    for step in steps:
        if not changed(_stored(cache, step), may_be_gone=has_no_code):
            continue
        with cache.workspace.changing(step.key, reporter):  # another command may have been first
            if not (names := changed(_stored(cache, step), may_be_gone=has_no_code)):
                continue
            if isinstance(step, RecordedFlow):
                raise InputError(
                    f"The cached flow was computed before a change to {abbreviate(names)}."
                    f" Name its estimator with {option('flow', 'FILE.py:CLASS')}."
                )
            reporter.note(f"Computing {step.name} again, after a change to {abbreviate(names)}.")
            _drop(cache, step)


def drop_users_arrays(cache: Cache, representation: Representation) -> None:
    """Delete the arrays of a user's own classes on the way to a representation, and all after."""
    steps = with_sources(representation)
    for step in dropwhile(lambda step: not code_digest(type(step)), steps):
        _drop(cache, step)


def vector_keys(cache: Cache) -> set[str]:
    """Return the keys that hold vectors. Each names a run's codebooks, so every run adds one."""
    keys = set()
    for key in cache.stored_keys():
        metadata = next((cache.workspace.cache / key).glob("??/*.zarr/zarr.json"), None)
        with suppress(OSError):  # another command is at work
            if metadata and _CODEBOOKS_PARAMETER in metadata.read_bytes():
                keys.add(key)
    return keys


@contextmanager
def discarding_new_vectors(workspace: Workspace) -> Iterator[None]:
    """Delete the vectors that the block adds, unless it fails or another command is running.

    A failed run resumes from its vectors. Those that stay count as `unused` on the disk.
    """
    cache = Cache(workspace)
    before = set(cache.stored_keys())
    yield
    if set(cache.stored_keys()) <= before:
        return
    with workspace.exclusive_if_idle(Reporter()) as is_idle:
        if is_idle:
            for key in vector_keys(cache) - before:
                shutil.rmtree(workspace.cache / key)
