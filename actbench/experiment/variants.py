"""What a leaderboard row is made from: a method and its settings, imported scores, or a sum."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

from actbench._utils.code_digest import Code, code_digest, codes_in, dependencies_of, get_ready
from actbench._utils.dependencies import Dependency
from actbench._utils.records import key_values, weights_digest
from actbench._utils.terms import bracketed, sum_text, validated
from actbench.cache.staleness import input_dependencies
from actbench.datasets.dataset import Dataset
from actbench.errors import lookup
from actbench.flow.presets import DEFAULT_PRESET, PRESETS
from actbench.methods.base import Method
from actbench.representations.base import Representation, with_sources
from actbench.representations.flow import Flow
from actbench.runs.record import Candidate, RunConfig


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

    @property
    def candidates(self) -> tuple["Variant", ...]:
        return (self,)

    @property
    def needs_training(self) -> bool:
        return self.method.needs_training

    @cached_property
    def _own_codes(self) -> list[Code]:
        """The user's code in its method and its backbone."""
        settings = key_values(self.parameters)
        return codes_in([settings, code_digest(self.method, settings)])

    def get_ready(self) -> None:
        """Call this before its method does anything, as it may be a user's."""
        get_ready(self._own_codes)

    def codes(self, flow: Representation) -> list[Code]:
        """Return all of the user's code that shapes its scores."""
        definitions = [representation.definition for representation in self.inputs(flow).values()]
        return codes_in(definitions) + self._own_codes

    def dependencies(self, dataset: Dataset) -> tuple[Dependency, ...]:
        """Return what that code has read, for its fits and for its cached inputs."""
        read = set(dependencies_of(self.codes(dataset.flow)))
        for representation in self.inputs(dataset.flow).values():
            read |= input_dependencies(dataset.cache, representation)
        return tuple(sorted(read))

    def inputs(self, flow: Representation) -> dict[str, Representation]:
        self.get_ready()
        return self.method.inputs(self.parameters, flow)

    def input_keys(self, flow: Representation) -> dict[str, str]:
        return {name: representation.key for name, representation in self.inputs(flow).items()}

    @property
    def uses_flow(self) -> bool:
        inputs = self.inputs(Flow(PRESETS[DEFAULT_PRESET])).values()
        return any(isinstance(step, Flow) for each in inputs for step in with_sources(each))

    def weights(self) -> dict["Single", float]:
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
class Search:
    """One method with several settings, among which each fold chooses on its training videos."""

    candidates: tuple[Variant, ...]

    needs_training = True  # even a zero-shot method's setting is chosen with labels

    @property
    def method(self) -> type[Method[Any]]:
        return self.candidates[0].method

    @property
    def method_name(self) -> str:
        return self.method.name

    @property
    def uses_flow(self) -> bool:
        return any(candidate.uses_flow for candidate in self.candidates)

    @cached_property
    def _varied(self) -> dict[str, list[Any]]:
        """The values of each setting that has several, other than those that a recipe derives."""
        distinct = {
            name: _distinct(getattr(candidate.parameters, name) for candidate in self.candidates)
            for name in sorted(setting_names(self.method))
        }
        named = {
            detail.partition("=")[0]
            for candidate in self.candidates
            for detail in candidate.details(DEFAULT_PRESET)
        }
        return {name: each for name, each in distinct.items() if len(each) > 1 and name in named}

    def weights(self) -> dict["Single", float]:
        return {self: 1.0}

    def details(self, flow: str) -> list[str]:
        """Return what a variant does, with all the values of a setting, as in q=3,5,10."""
        varied = [f"{name}={','.join(map(str, values))}" for name, values in self._varied.items()]
        details = _distinct(detail for each in self.candidates for detail in each.details(flow))
        shared = [detail for detail in details if detail.partition("=")[0] not in self._varied]
        first = [detail for detail in shared if "=" not in detail or detail == f"flow={flow}"]
        settings = [detail for detail in [*shared, *varied] if detail not in first]
        return first + sorted(settings, key=lambda detail: detail.partition("=")[0])

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        return bracketed(self.method_name, self.details(flow))

    def config(self, setting: RunConfig, flow: Representation) -> RunConfig:
        candidates = []
        for variant in self.candidates:
            config = variant.config(setting, flow)
            title = ",".join(f"{name}={getattr(variant.parameters, name)}" for name in self._varied)
            candidates.append(
                Candidate(title, config.parameters, config.inputs, config.weights_sha256)
            )
        return replace(
            config, parameters={}, inputs={}, weights_sha256="", candidates=tuple(candidates)
        )


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


@dataclass(frozen=True)
class Imported:
    """The scores that were imported under a name."""

    method_name: str

    def weights(self) -> dict["Single", float]:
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

    def weights(self) -> dict["Single", float]:
        """Return each part's share. They add up to 1, so an inner fusion counts as one part."""
        total = sum(weight for weight, _ in self.terms)
        shares: dict[Single, float] = defaultdict(float)
        for weight, entry in self.terms:
            for part, share in entry.weights().items():
                shares[part] += weight / total * share
        return dict(shares)

    def row_name(self, flow: str = DEFAULT_PRESET) -> str:
        if not self.name:
            return sum_text([(weight, entry.row_name(flow)) for weight, entry in self.terms])
        details = (detail for part in self.weights() for detail in part.details(flow))
        return bracketed(self.name, _distinct(details))


Trainable: TypeAlias = Variant | Search
Single: TypeAlias = Trainable | Imported
Entry: TypeAlias = Single | Fusion


def variants_of(entry: Entry) -> list[Trainable]:
    """Return the methods that must be trained for an entry."""
    return [part for part in entry.weights() if not isinstance(part, Imported)]
