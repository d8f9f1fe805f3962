"""What a user's code read to compute the arrays under a key, and dropping them when that changes.

A file may be read once and then used for every video, so the arrays of a key stand or fall
together. Each writer adds records of its own, so none waits for another.
"""

import shutil
import threading
import uuid
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from actbench._utils.code_digest import code_digest, codes_in, dependencies_of
from actbench._utils.dependencies import Dependency, as_it_is_now, changed
from actbench._utils.progress import Reporter
from actbench._utils.records import read_record
from actbench.cache.store import Cache
from actbench.datasets.flows import RecordedFlow
from actbench.errors import InputError, abbreviate
from actbench.representations.base import Representation, with_sources

FORMAT = 1
DEPENDENCIES = ".dependencies"


@dataclass(frozen=True)
class _Read:
    dependencies: tuple[Dependency, ...]


def _folder(cache: Cache, representation: Representation) -> Path:
    return cache.workspace.cache / representation.key / DEPENDENCIES


def _stored(cache: Cache, representation: Representation) -> set[Dependency]:
    remedy = f"Delete {cache.workspace.cache / representation.key}."
    paths = _folder(cache, representation).glob("*.json")
    records = [read_record(path, _Read, FORMAT, remedy) for path in paths]
    return {dependency for record in records for dependency in record.dependencies}


def input_dependencies(cache: Cache, representation: Representation) -> set[Dependency]:
    """Return what was read for a representation and for its sources, as it is now."""
    stored = (_stored(cache, step) for step in with_sources(representation))
    return {as_it_is_now(dependency.place) for dependency in set().union(*stored)}


class DependencyLog:
    """Saves what has been read for one representation, before each of its arrays is published."""

    def __init__(self, cache: Cache, representation: Representation) -> None:
        self._cache = cache
        self._representation = representation
        self._codes = codes_in(representation.definition)
        self._saved = {dependency.name for dependency in _stored(cache, representation)}
        self._lock = threading.Lock()
        source = representation.source
        self._inherited = input_dependencies(cache, source) if source else set()

    def save(self) -> None:
        with self._lock:
            inherited = {each for each in self._inherited if each.name not in self._saved}
            new = sorted(inherited.union(dependencies_of(self._codes, skip=self._saved)))
            if new:
                path = _folder(self._cache, self._representation) / f"{uuid.uuid4().hex}.json"
                self._cache.workspace.save_record(path, _Read(tuple(new)), FORMAT)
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
                    " Name its estimator with --flow FILE.py:CLASS."
                )
            reporter.note(f"Computing {step.name} again, after a change to {abbreviate(names)}.")
            _drop(cache, step)


def drop_users_arrays(cache: Cache, representation: Representation) -> None:
    """Delete the arrays of a user's own classes on the way to a representation, and all after."""
    steps = with_sources(representation)
    for step in dropwhile(lambda step: not code_digest(type(step)), steps):
        _drop(cache, step)
