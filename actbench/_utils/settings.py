"""How the built-in methods declare their settings."""

from dataclasses import Field, field
from typing import Any, TypeVar, cast

T = TypeVar("T")

Recipes = dict[str, dict[str, Any]]  # by name, the settings that differ from the defaults


def setting(default: T, description: str, low: float | None = None, high: float | None = None) -> T:
    """Declare a dataclass field whose value pydantic keeps from `low` to `high`, inclusive.

    It is short for `Annotated[T, pydantic.Field(ge=low, le=high, description=description)]`.
    The default may be `added_later(...)`.
    """
    declared: Any = default if isinstance(default, Field) else field(default=default)
    metadata = {**declared.metadata, "description": description, "ge": low, "le": high}
    return cast(T, field(default=declared.default, metadata=metadata))
