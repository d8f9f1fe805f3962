"""What a leaderboard row is made from: a method with settled parameters, imported scores, a sum."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, TypeAlias

from actbench._utils.code_digest import code_digest
from actbench._utils.keys import key_values
from actbench._utils.records import weights_digest
from actbench._utils.terms import bracketed, sum_text, validated
from actbench.errors import lookup
from actbench.experiment.fusion import fusion_config
from actbench.experiment.runs import RunConfig
from actbench.flow.presets import DEFAULT_PRESET, PRESETS
from actbench.methods.base import Method
from actbench.representations.base import Representation
from actbench.representations.flow import Flow


def setting_names(method: type[Method[Any]]) -> list[str]:
    """Return the names of a method's parameters."""
    return [field.name for field in fields(method.parameter_class)]


def _parameters(
    method: type[Method[Any]], recipe_values: Mapping[str, Any], settings: Mapping[str, Any]
) -> Any:
    """Return a method's parameters, where a setting that repeats a default changes nothing.

    A float whose default is written 100 would become 100.0 when given, which has another key.
    """
    values = {**recipe_values, **settings}
    parameters = validated(method.parameter_class, values, method.name)
    for field in fields(parameters):
        value = getattr(parameters, field.name)
        became_float = type(field.default) is int and type(value) is float
        if not became_float or value != field.default or field.name in recipe_values:
            continue
        as_default = values | {field.name: field.default}
        converted = getattr(validated(method.parameter_class, as_default, method.name), field.name)
        if type(converted) is float:  # where both types are allowed, 1 and 1.0 may differ
            parameters = replace(parameters, **{field.name: field.default})
    return parameters


def _leads_to_flow(representation: Representation | None) -> bool:
    if representation is None:
        return False
    return isinstance(representation, Flow) or _leads_to_flow(representation.source)


@dataclass(frozen=True)
class Variant:
    """A method with a value for each of its parameters."""

    method: type[Method[Any]]
    recipe: str | None
    parameters: Any

    @classmethod
    def settle(
        cls, method: type[Method[Any]], recipe: str | None, settings: Mapping[str, Any]
    ) -> "Variant":
        """Return a method under a recipe, with those of the settings that it has."""
        values = {key: value for key, value in settings.items() if key in setting_names(method)}
        recipe_values: Mapping[str, Any] = {}
        if recipe:
            lookup(method.recipes, recipe, f"{method.name} recipe")
            recipe_values = method.recipe_values(recipe, values)
        return cls(method, recipe, _parameters(method, recipe_values, values))

    @property
    def method_name(self) -> str:
        return self.method.name

    def inputs(self, flow: Representation) -> dict[str, Representation]:
        return self.method.inputs(self.parameters, flow)

    def input_keys(self, flow: Representation) -> dict[str, str]:
        return {name: representation.key for name, representation in self.inputs(flow).items()}

    @property
    def uses_flow(self) -> bool:
        return any(map(_leads_to_flow, self.inputs(Flow(PRESETS[DEFAULT_PRESET])).values()))

    def weights(self) -> dict["Variant | Imported", float]:
        return {self: 1.0}

    def details(self, flow: str) -> list[str]:
        """Return its recipe, and whatever else differs from the defaults."""
        values = asdict(self.parameters)
        details = []
        recipe_values: Mapping[str, Any] = {}
        if self.recipe:
            details.append(self.recipe)
            recipe_values = self.method.recipe_values(self.recipe, values)
        if flow != DEFAULT_PRESET and self.uses_flow:
            details.append(f"flow={flow}")
        usual = asdict(self.method.parameter_class(**recipe_values))
        return details + [f"{k}={v}" for k, v in sorted(values.items()) if v != usual[k]]

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        return bracketed(self.method_name, self.details(flow))

    def config(self, setting: RunConfig, flow: Representation) -> RunConfig:
        """Return its configuration on the dataset and protocol of `setting`."""
        weights = self.method.start(self.parameters).file
        return replace(
            setting,
            method=self.method.name,
            version=self.method.version,
            recipe=self.recipe,
            parameters=key_values(self.parameters),
            inputs=self.input_keys(flow),
            weights_sha256=weights and weights_digest(weights),
            code=code_digest(self.method),
            uses_aspect=setting.uses_aspect and self.method.uses_aspect,
        )


@dataclass(frozen=True)
class Imported:
    """The scores that were imported under a name."""

    method_name: str

    def weights(self) -> dict["Variant | Imported", float]:
        return {self: 1.0}

    def details(self, flow: str) -> list[str]:
        return ["imported"]

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        return bracketed(self.method_name, self.details(flow))

    def config(self, setting: RunConfig, flow: Representation) -> RunConfig:
        return replace(setting, method=self.method_name, imported=True, uses_aspect=False)


@dataclass(frozen=True)
class Fusion:
    """A weighted mean of probabilities."""

    terms: tuple[tuple[float, "Entry"], ...]
    name: str | None = None  # if it has one of its own

    @property
    def method_name(self) -> str:
        return self.name or sum_text([(weight, entry.method_name) for weight, entry in self.terms])

    def weights(self) -> dict[Variant | Imported, float]:
        """Return each part's share. They add up to 1, so an inner fusion counts as one part."""
        total = sum(weight for weight, _ in self.terms)
        shares: dict[Variant | Imported, float] = defaultdict(float)
        for weight, entry in self.terms:
            for part, share in entry.weights().items():
                shares[part] += weight / total * share
        return dict(shares)

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        if not self.name:
            return sum_text([(weight, entry.row_name(flow)) for weight, entry in self.terms])
        details = (detail for part in self.weights() for detail in part.details(flow))
        return bracketed(self.name, list(dict.fromkeys(details)))

    def config(self, setting: RunConfig, flow: Representation) -> RunConfig:
        parts = [(weight, part.config(setting, flow)) for part, weight in self.weights().items()]
        return fusion_config(self.method_name, parts)


Entry: TypeAlias = Variant | Imported | Fusion


def variants_of(entry: Entry) -> list[Variant]:
    """Return the methods that must be trained for an entry."""
    return [part for part in entry.weights() if isinstance(part, Variant)]
