"""Methods with their parameters settled, and weighted sums of them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeAlias

from pydantic import ValidationError

from actbench._utils.records import adapter, first_problem
from actbench.errors import InputError, lookup
from actbench.experiment.terms import sum_text
from actbench.flow.presets import DEFAULT_PRESET, PRESETS
from actbench.methods.base import Method
from actbench.representations.base import Representation
from actbench.representations.flow import Flow


def setting_names(method: type[Method[Any]]) -> list[str]:
    return [field.name for field in fields(method.parameter_class)]


def _bracketed(name: str, details: list[str]) -> str:
    return name + (f"[{','.join(details)}]" if details else "")


@dataclass(frozen=True)
class Variant:
    method: type[Method[Any]]
    recipe: str | None
    parameters: Any

    @classmethod
    def settle(
        cls, method: type[Method[Any]], recipe: str | None, settings: Mapping[str, Any]
    ) -> "Variant":
        values = {key: value for key, value in settings.items() if key in setting_names(method)}
        if recipe:
            lookup(method.recipes, recipe, f"{method.name} recipe")
            values = {**method.recipe_values(recipe, values), **values}
        try:
            return cls(method, recipe, adapter(method.parameter_class).validate_python(values))
        except ValidationError as error:
            raise InputError(f"Bad setting for {method.name}: {first_problem(error)}.") from error

    @property
    def method_name(self) -> str:
        return self.method.name

    def inputs(self, flow: Representation) -> dict[str, Representation]:
        return self.method.inputs(self.parameters, flow)

    @property
    def uses_flow(self) -> bool:
        def leads_to_flow(each: Representation | None) -> bool:
            return each is not None and (isinstance(each, Flow) or leads_to_flow(each.source))

        return any(map(leads_to_flow, self.inputs(Flow(PRESETS[DEFAULT_PRESET])).values()))

    def weights(self) -> dict["Variant", float]:
        return {self: 1.0}

    def details(self, flow: str) -> list[str]:
        """Its recipe, and whatever else differs from the defaults."""
        values = asdict(self.parameters)
        recipe = self.method.recipe_values(self.recipe, values) if self.recipe else {}
        usual = self.method.parameter_class(**recipe)
        details = [self.recipe] if self.recipe else []
        details += [f"flow={flow}"] if flow != DEFAULT_PRESET and self.uses_flow else []
        return details + [f"{k}={v}" for k, v in sorted(values.items()) if v != getattr(usual, k)]

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        return _bracketed(self.method_name, self.details(flow))


@dataclass(frozen=True)
class Fusion:
    """A weighted mean of probabilities."""

    terms: tuple[tuple[float, "Entry"], ...]
    name: str | None = None  # if it has one of its own

    @property
    def method_name(self) -> str:
        return self.name or sum_text([(weight, entry.method_name) for weight, entry in self.terms])

    def weights(self) -> dict[Variant, float]:
        """They add up to 1, so a fusion within a fusion counts as one part."""
        total, shares = sum(weight for weight, _ in self.terms), defaultdict[Variant, float](float)
        for weight, entry in self.terms:
            for variant, share in entry.weights().items():
                shares[variant] += weight / total * share
        return dict(shares)

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        if not self.name:
            return sum_text([(weight, entry.row_name(flow)) for weight, entry in self.terms])
        details = (detail for variant in self.weights() for detail in variant.details(flow))
        return _bracketed(self.name, list(dict.fromkeys(details)))


Entry: TypeAlias = Variant | Fusion
