"""Classes by name: built-in ones, those of installed packages, and those that a user hands over."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Container
from dataclasses import is_dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, TypeVar

from actbench._utils.user_files import run_file
from actbench.errors import ActbenchError, InputError, lookup

T = TypeVar("T")
C = TypeVar("C", bound=type)

_FILE_AND_CLASS = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w*))?", re.IGNORECASE)


def names_a_file(text: str) -> bool:
    """Return whether a name has the form FILE.py:CLASS, or is such a file alone."""
    return bool(_FILE_AND_CLASS.fullmatch(text))


def _name_after_itself(cls: Any) -> None:
    """Name a class such as MeanSpeed mean-speed."""
    cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower().strip("_")


class Registry(Generic[T]):
    """The subclasses of one base class, by their `name`.

    Args:
        kind: What messages call one, such as "method".
        base: The class that all derive from.
        group: The group of entry points in which other packages offer theirs.
        package: The package whose modules register the built-in ones when they are imported.
        reserved: Names that mean something else.
    """

    def __init__(
        self, kind: str, base: Any, group: str, package: str = "", reserved: Container[str] = ()
    ) -> None:
        self._kind = kind
        self._base = base
        self._group = group
        self._package = package
        self._reserved = reserved
        self._classes: dict[str, type[T]] = {}

    def _checked_name(self, cls: Any) -> str:
        """Return a class's name, or raise a TypeError or ValueError that says what it lacks."""
        if not (isinstance(cls, type) and issubclass(cls, self._base)):
            raise TypeError(f"it is not a subclass of {self._base.__name__}")
        if inspect.isabstract(cls):
            raise TypeError(f"it lacks {', '.join(sorted(vars(cls)['__abstractmethods__']))}")
        undecorated = is_dataclass(self._base) and "__dataclass_fields__" not in vars(cls)
        if undecorated and inspect.get_annotations(cls):
            raise TypeError("its parameters need @dataclass(frozen=True) above the class")
        if not hasattr(cls, "name"):
            _name_after_itself(cls)
        name: str = cls.name  # type: ignore[attr-defined]
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise ValueError(f"its name {name!r} is not lower-case letters, digits, _ and -")
        if name in self._reserved:
            raise ValueError(f"another {self._kind} is named {name!r}")
        return name

    def register(self, cls: C) -> C:
        """Add a class under a name that no other has. It serves as a decorator."""
        name = self._checked_name(cls)
        registered: type = self._classes.setdefault(name, cls)
        if registered != cls:
            raise ValueError(f"another {self._kind} is named {name!r}")
        return cls

    def adopt(self, cls: type[T]) -> type[T]:
        """Add a user's class. It replaces an earlier one of its name, unless that is built in."""
        known = self.all()
        if isinstance(cls, type) and issubclass(cls, self._base) and "name" not in vars(cls):
            _name_after_itself(cls)  # or it would pass for its parent
        try:
            name = self._checked_name(cls)
            other = known.get(name, cls)
            if other is not cls and other.__module__.startswith("actbench."):
                raise ValueError(f"a built-in {self._kind} is named {name!r}")
        except (TypeError, ValueError) as error:
            title = getattr(cls, "__name__", f"This {type(cls).__name__} object")
            raise InputError(f"{title} is not a usable {self._kind}: {error}.") from error
        self._classes[name] = cls
        return cls

    @cached_property
    def broken(self) -> dict[str, str]:
        """Load every class, and return why each package that failed did. It stops no other."""
        if self._package:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")
        causes = {}
        for point in metadata.entry_points(group=self._group):
            try:
                self.register(point.load())
            except Exception as error:  # anything can happen in another package's import
                causes[point.name.lower()] = (
                    f"The {self._kind} {point.name} from {point.value} does not load:"
                    f" {type(error).__name__}: {error}."
                )
        return causes

    def all(self) -> dict[str, type[T]]:
        """Return every class that loads, by name."""
        _ = self.broken
        return dict(sorted(self._classes.items()))

    def _from_file(self, path: Path, name: str | None) -> type[T]:
        module = run_file(path.expanduser().resolve())
        classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
        if name in classes:
            return self.adopt(classes[name])
        defined = {
            key: cls
            for key, cls in classes.items()
            if issubclass(cls, self._base) and cls.__module__ == module.__name__
        }
        if not name and len(defined) == 1:
            return self.adopt(*defined.values())
        raise InputError(
            f"Name a subclass of {self._base.__name__} after the file, as in {path}:CLASS."
            f" It has {', '.join(defined) or 'none'}."
        )

    def get(self, name: str) -> type[T]:
        """Return the class with a name, or the one that FILE.py:CLASS names."""
        if match := _FILE_AND_CLASS.fullmatch(name):
            return self._from_file(Path(match["file"]), match["name"])
        name = name.lower()
        if name in self.broken and name not in self._classes:
            raise ActbenchError(self.broken[name])
        return lookup(self.all(), name, self._kind)
