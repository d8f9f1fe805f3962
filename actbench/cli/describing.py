"""`actbench list NAME`: the parameters of one method, protocol or flow estimator."""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

from actbench._utils.registry import names_a_file
from actbench._utils.terminal import print_table, say
from actbench._utils.terms import parse_terms
from actbench.errors import lookup
from actbench.flow.registry import ESTIMATORS
from actbench.methods.base import FUSIONS, METHODS
from actbench.protocols.registry import PROTOCOLS


def _value_text(value: Any) -> str:
    if value is MISSING:
        return "required"
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _meaning(annotation: Any) -> str:
    """Return a parameter's description, with its choices or its range."""
    info = FieldInfo.from_annotation(annotation)
    sentences = [info.description.rstrip(".")] if info.description else []
    if get_origin(info.annotation) is Literal:
        sentences.append(f"Choices: {', '.join(map(str, get_args(info.annotation)))}")
    limits = {
        name: getattr(each, name)
        for each in info.metadata
        for name in ("ge", "le")
        if hasattr(each, name)
    }
    if len(limits) == 2:
        sentences.append(f"From {limits['ge']:,} to {limits['le']:,}")
    return " ".join(f"{sentence}." for sentence in sentences)


def _defaults(declared: Field[Any], recipes: Mapping[str, Mapping[str, Any]]) -> str:
    """Return a parameter's default, and its values in the recipes that have another."""
    default = (
        declared.default if declared.default_factory is MISSING else declared.default_factory()
    )
    values = {name: recipe.get(declared.name, default) for name, recipe in recipes.items()}
    usual = values.get("small", default)
    others = [f"{name}: {_value_text(value)}" for name, value in values.items() if value != usual]
    return "\n".join([_value_text(usual), *others])


def _print_parameters(
    name: str, summary: str, parameter_class: Any, recipes: Mapping[str, Mapping[str, Any]]
) -> None:
    annotations = get_type_hints(parameter_class, include_extras=True)
    lines = [
        [each.name, _defaults(each, recipes), _meaning(annotations[each.name])]
        for each in fields(parameter_class)
    ]
    title = f"{name}: {summary}." if summary else f"{name}."
    if not lines:
        say(f"{title} It has no settings.", wrap=True)
        return
    notes = [f"Change one as in '{name}[{lines[0][0]}=VALUE]'."]
    if "small" in recipes:
        notes.append(
            "The defaults are those of the recipe small. Under each are the other recipes'."
        )
    print_table(title, ["Setting", "Default", "Meaning"], lines, 3, notes)


def describe(name: str) -> None:
    """Print what a name stands for, and its settings with their meanings and defaults."""
    if not names_a_file(name):
        name = name.lower()
        others: dict[str, Any] = {**PROTOCOLS.all(), **ESTIMATORS.all()}
        known = [*METHODS.all(), *METHODS.broken, *FUSIONS, *others]
        lookup(dict.fromkeys(known), name, "method, protocol or flow estimator")
        if name in FUSIONS:
            say(f"{name} is the fusion {FUSIONS[name]}. A setting goes to each part that has it.\n")
            for term in parse_terms(FUSIONS[name]):
                describe(term.name)
            return
        if name in others and name not in METHODS.all():
            _print_parameters(name, others[name].summary, others[name], {})
            return
    method = METHODS.get(name)
    recipes = {recipe: method.recipe_values(recipe, {}) for recipe in method.recipes}
    _print_parameters(method.name, method.summary, method.parameter_class, recipes)
