"""Methods by name. Any module of this package can register one."""

import importlib
import pkgutil
from typing import Any, TypeVar

import actbench.methods
from actbench.errors import lookup
from actbench.methods.contract import Method

M = TypeVar("M", bound=type[Method[Any]])

_METHODS: dict[str, type[Method[Any]]] = {}


def register(method: M) -> M:
    if _METHODS.setdefault(method.name, method) is not method:
        raise ValueError(f"Two methods are named {method.name!r}.")
    return method


def all_methods() -> dict[str, type[Method[Any]]]:
    for module in pkgutil.iter_modules(actbench.methods.__path__):
        importlib.import_module(f"actbench.methods.{module.name}")
    return dict(sorted(_METHODS.items()))


def get_method(name: str) -> type[Method[Any]]:
    return lookup(all_methods(), name.lower(), "method")
