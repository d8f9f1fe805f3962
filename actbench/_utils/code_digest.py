"""A digest of a user's class, and of all the user's code and values that it reaches.

It follows what is loaded and not the file, so it serves in a notebook too, and the lines of a
script that only call `actbench.run` are no part of it. Installed libraries count by name alone.
"""

import copyreg
import hashlib
import importlib
import importlib.util
import site
import sys
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakSet

import numpy as np

from actbench._utils.function_text import global_names, imported_names, source_text

# It is kept on the class, so that it goes along when the class is sent to another process.
_ATTRIBUTE = "__actbench_code__"
_remembered: WeakSet[type] = WeakSet()


def _package(module_name: str | None) -> str:
    return (module_name or "builtins").partition(".")[0]


@cache
def _is_installed(package: str) -> bool:
    """Return whether a top-level package is part of Python or lies in a site-packages folder."""
    if package == "__main__":
        return False
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module that was made in memory
        return False
    if spec is None:
        return False
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or [])
    sites = [*site.getsitepackages(), site.getusersitepackages()]
    if any(Path(place).is_relative_to(folder) for place in places for folder in sites):
        return True
    in_python = not spec.has_location or Path(places[0]).is_relative_to(sys.base_prefix)
    return package in sys.stdlib_module_names and in_python


@cache
def _packages_installed_with(package: str) -> set[str]:
    """Return the top-level packages of the distribution that holds a package."""
    if not _is_installed(package):
        return {package}
    owners = metadata.packages_distributions()
    own = set(owners.get(package, ()))
    return {package} | {name for name, others in owners.items() if own.intersection(others)}


class _Walk:
    """Feeds a value, and all that it refers to, into one hash."""

    def __init__(self, own_packages: set[str]) -> None:
        self.hash = hashlib.sha256()
        self._own_packages = own_packages
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that no id is reused

    def _is_users(self, module_name: str | None) -> bool:
        package = _package(module_name)
        if package == "actbench":
            return False
        return package in self._own_packages or not _is_installed(package)

    def add(self, root: Any) -> None:
        pending = [root]
        while pending:
            value = pending.pop()
            if value is None or isinstance(value, int | float | complex | str | bytes):
                self.hash.update(f"{value!r};".encode())
            elif id(value) in self._seen:
                self.hash.update(f"#{self._seen[id(value)][0]};".encode())
            else:
                # Whether equal tuples are one object is up to the compiler.
                if not isinstance(value, tuple | frozenset):
                    self._seen[id(value)] = (len(self._seen), value)
                parts = self._parts(value)
                self.hash.update(f"({len(parts)}".encode())
                pending += reversed(parts)

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, ModuleType):
            return self._members(value) if self._is_users(value.__name__) else [value.__name__]
        if isinstance(value, type):
            if self._is_users(value.__module__):
                return [value.__bases__, *self._members(value)]
            return [_package(value.__module__), value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        return _object_parts(value)

    def _members(self, owner: type | ModuleType) -> list[Any]:
        """Return what a class or module defines, without what Python and libraries put there."""
        members = []
        for name, value in sorted(vars(owner).items()):
            if isinstance(value, FunctionType):
                by_dataclass = "__create_fn__" in _unwrapped(value).__code__.co_qualname
                is_generated = by_dataclass or name.startswith("__annotate")
            else:
                is_generated = name.startswith(("__", "_abc_"))
            if not is_generated and name != "summary":
                members.append((name, value))
        return members

    def _function_parts(self, function: FunctionType) -> list[Any]:
        if not self._is_users(function.__globals__.get("__name__", "__main__")):
            wrapped = getattr(function, "__wrapped__", None)  # under a library's decorator
            return [_package(function.__module__), function.__name__, wrapped]
        return [
            source_text(function) or function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            [cell.cell_contents for cell in function.__closure__ or ()],
            [(name, function.__globals__.get(name)) for name in global_names(function)],
            list(self._imported_modules(function)),
        ]

    def _imported_modules(self, function: FunctionType) -> Iterator[ModuleType]:
        package = function.__globals__.get("__package__")
        for name in imported_names(function):
            try:
                absolute = importlib.util.resolve_name(name, package)
                if self._is_users(absolute):
                    yield importlib.import_module(absolute)
            except ImportError:  # it names a module's member, or something optional
                continue


def _unwrapped(function: FunctionType) -> FunctionType:
    wrapped = getattr(function, "__wrapped__", None)
    return wrapped if isinstance(wrapped, FunctionType) else function


def _object_parts(value: Any) -> list[Any]:
    """Return what makes up any other object: for most, what pickle would save."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if hasattr(value, "__wrapped__"):  # a classmethod, a cached or a compiled function
        return [value.__wrapped__]
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return [value.detach().cpu().double().numpy()]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, which holds nothing that shapes a result
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def code_digest(cls: type) -> str:
    """Return the digest of a user's class, or "" for one of actbench's own, which has a version.

    It stays the same until `forget_code_digests`, even if the class fills a cache of its own.
    """
    package = _package(cls.__module__)
    if package == "actbench":
        return ""
    if _ATTRIBUTE not in vars(cls):
        walk = _Walk(_packages_installed_with(package))
        walk.add(cls)
        setattr(cls, _ATTRIBUTE, walk.hash.hexdigest()[:16])
        _remembered.add(cls)
    return str(getattr(cls, _ATTRIBUTE))


def value_digest(value: Any) -> str:
    """Return the digest of an object as it is now: its data, and the user's code it reaches."""
    walk = _Walk(set())
    walk.add(value)
    return walk.hash.hexdigest()[:16]


def forget_code_digests() -> None:
    """Have every class read again, as a notebook may have redefined what it calls."""
    while _remembered:
        delattr(_remembered.pop(), _ATTRIBUTE)
