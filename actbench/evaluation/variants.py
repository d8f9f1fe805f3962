"""A method with its parameters settled, from a recipe and a user's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from pydantic import ValidationError

from actbench.errors import InputError, lookup
from actbench.flow.presets import DEFAULT_PRESET
from actbench.methods.contract import Method
from actbench.methods.registry import get_method
from actbench.records import adapter, first_problem


@dataclass(frozen=True)
class Variant:
    method: type[Method[Any]]
    recipe: str | None
    parameters: Any

    def row_name(self, flow: str | None = None) -> str:
        """The method, its recipe, and whatever else differs from the defaults."""
        usual = self.method.parameter_class(**self.method.recipes.get(self.recipe or "", {}))
        parts = [self.recipe] if self.recipe else []
        parts += [f"flow={flow}"] if flow not in (None, DEFAULT_PRESET) else []
        parts += [
            f"{key}={value}"
            for key, value in sorted(asdict(self.parameters).items())
            if value != getattr(usual, key)
        ]
        return self.method.name + (f"[{','.join(parts)}]" if parts else "")


def _keys(method: type[Method[Any]]) -> list[str]:
    return [field.name for field in fields(method.parameter_class)]


def _settle(method: type[Method[Any]], recipe: str | None, settings: Mapping[str, Any]) -> Variant:
    values: dict[str, Any] = {}
    if method.recipes:
        recipe = recipe or next(iter(method.recipes))
        values |= lookup(method.recipes, recipe, f"{method.name} recipe")
    values |= {key: value for key, value in settings.items() if key in _keys(method)}
    try:
        parameters = adapter(method.parameter_class).validate_python(values)
    except ValidationError as error:
        raise InputError(f"Bad setting for {method.name}: {first_problem(error)}.") from error
    return Variant(method, recipe if method.recipes else None, parameters)


def make_variants(
    names: Sequence[str], recipe: str | None = None, settings: Mapping[str, Any] | None = None
) -> list[Variant]:
    """The recipe and each setting go to the methods that have them. One method at least must."""
    methods = list(dict.fromkeys(map(get_method, names)))
    for key in settings or {}:
        lookup({known: None for method in methods for known in _keys(method)}, key, "setting")
    if recipe:
        lookup({known: None for method in methods for known in method.recipes}, recipe, "recipe")
    return [_settle(method, recipe, settings or {}) for method in methods]
