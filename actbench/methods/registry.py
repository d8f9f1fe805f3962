"""Methods by name: this package's, and those of other packages' entry points."""

import importlib
import pkgutil
import re
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

import actbench.methods
from actbench.errors import ActbenchError, lookup
from actbench.methods.base import Method

M = TypeVar("M", bound=type[Method[Any]])

ENTRY_POINTS = "actbench.methods"
FUSIONS = {"two-stream": "spatial+2*temporal"}

_METHODS: dict[str, type[Method[Any]]] = {}


def register(method: M) -> M:
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise TypeError("it is not a subclass of Method")
    if lacking := [a for a in ("name", "version", "summary") if not hasattr(method, a)] + sorted(
        method.__abstractmethods__
    ):
        raise TypeError(f"it lacks {', '.join(lacking)}")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", method.name):
        raise ValueError(f"its name {method.name!r} is not lower-case letters, digits, _ and -")
    if method.name in FUSIONS or _METHODS.setdefault(method.name, method) is not method:
        raise ValueError(f"another method is named {method.name!r}")
    return method


@cache
def broken_plugins() -> dict[str, str]:
    """Loads every method. A package that fails is named here, and stops no other."""
    for module in pkgutil.iter_modules(actbench.methods.__path__):
        importlib.import_module(f"actbench.methods.{module.name}")
    broken = {}
    for point in metadata.entry_points(group=ENTRY_POINTS):
        try:
            register(point.load())
        except Exception as error:  # anything can happen in another package's import
            broken[point.name.lower()] = (
                f"The method {point.name} from {point.value} does not load:"
                f" {type(error).__name__}: {error}."
            )
    return broken


def all_methods() -> dict[str, type[Method[Any]]]:
    broken_plugins()
    return dict(sorted(_METHODS.items()))


def check_loaded(name: str) -> None:
    if name in broken_plugins() and name not in _METHODS:
        raise ActbenchError(broken_plugins()[name])


def get_method(name: str) -> type[Method[Any]]:
    check_loaded(name.lower())
    return lookup(all_methods(), name.lower(), "method")
