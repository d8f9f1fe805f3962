"""From what a user names to methods and fusions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from actbench.errors import lookup
from actbench.experiment.terms import Term, parse_terms
from actbench.experiment.variants import Entry, Fusion, Variant, setting_names
from actbench.methods.registry import FUSIONS, all_methods, check_loaded


def _check_used(entries: Sequence[Entry], recipe: str | None, settings: Mapping[str, Any]) -> None:
    methods = [variant.method for entry in entries for variant in entry.weights()]
    for key in settings:
        lookup({known: None for each in methods for known in setting_names(each)}, key, "setting")
    if recipe:
        lookup({known: None for each in methods for known in each.recipes}, recipe, "recipe")


def _entry(text: str, recipe: Callable[[], str], settings: Mapping[str, Any]) -> Entry:
    def resolve(term: Term) -> Entry:
        check_loaded(term.name)
        method = lookup({**all_methods(), **dict.fromkeys(FUSIONS)}, term.name, "method")
        own_settings = {**settings, **term.settings}

        def own_recipe() -> str:
            return term.recipe or recipe()

        if method:
            entry: Entry = Variant.settle(
                method, own_recipe() if method.recipes else None, own_settings
            )
        else:
            parts = _entry(FUSIONS[term.name], own_recipe, own_settings)
            assert isinstance(parts, Fusion)
            entry = Fusion(parts.terms, term.name)
        _check_used([entry], term.recipe, term.settings)
        return entry

    terms = tuple((term.weight, resolve(term)) for term in parse_terms(text))
    return terms[0][1] if len(terms) == 1 else Fusion(terms)


def make_entries(
    names: Sequence[str],
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    default_recipe: Callable[[], str] = lambda: "small",
) -> list[Entry]:
    """The recipe and each setting go to the methods that have them. One method at least must."""
    entries = [_entry(name, lambda: recipe or default_recipe(), settings or {}) for name in names]
    _check_used(entries, recipe, settings or {})
    return list(dict.fromkeys(entries))
