"""From the names, classes and settings that a user gives to methods and fusions."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from pydantic import ValidationError

from actbench._utils.records import adapter
from actbench._utils.registry import names_a_file
from actbench._utils.terms import Settings, Term, parse_terms
from actbench.errors import InputError, lookup
from actbench.experiment.variants import (
    Entry,
    Fusion,
    Imported,
    Search,
    Variant,
    setting_names,
    variants_of,
)
from actbench.methods.base import FUSIONS, METHODS, Method

DEFAULT_RECIPE = "small"
MAX_SWEPT = 1000

MethodChoice = str | type[Method[Any]]


class Sweep(tuple[Any, ...]):
    """Values that were given for one parameter, each to be tried by itself."""


def _is_one_value(method: type[Method[Any]], key: str, value: Any) -> bool:
    try:
        adapter(method.parameter_class).validate_python({key: value})
    except ValidationError as error:
        return not any(problem["loc"][:1] == (key,) for problem in error.errors())
    return True


def _values(key: str, given: Any, methods: Sequence[type[Method[Any]]]) -> list[Any]:
    """Return the values in a setting. A list is one value only if the parameter takes lists."""
    if isinstance(given, Sweep):
        return [value for each in given for value in _values(key, each, methods)]
    owners = [method for method in methods if key in setting_names(method)]
    if all(_is_one_value(method, key, given) for method in owners):
        return [given]
    if isinstance(given, str):
        return [part.strip() for part in given.split(",")]
    return list(given) if isinstance(given, Collection) and len(given) else [given]


def _combinations(
    settings: Mapping[str, Any], methods: Sequence[type[Method[Any]]]
) -> Iterator[dict[str, Any]]:
    """Yield every choice of one value for each setting."""
    values = {key: _values(key, given, methods) for key, given in settings.items()}
    _check_count(math.prod(map(len, values.values())))
    for chosen in product(*values.values()):
        yield dict(zip(values, chosen, strict=True))


def _check_count(count: int) -> None:
    if count > MAX_SWEPT:
        raise InputError(f"A sweep has {MAX_SWEPT:,} combinations at most, not {count:,}.")


def as_sweeps(settings: Settings) -> dict[str, Sweep]:
    """Return typed settings, whose keys may have been repeated, as `make_entries` takes them."""
    return {key: Sweep(values) for key, values in settings.items()}


def _check_used(entries: Sequence[Entry], recipe: str | None, keys: Collection[str]) -> None:
    methods = [variant.method for entry in entries for variant in variants_of(entry)]
    for key in keys:
        lookup({known: None for each in methods for known in setting_names(each)}, key, "setting")
    if recipe:
        lookup({known: None for each in methods for known in each.recipes}, recipe, "recipe")


@dataclass(frozen=True)
class _Resolver:
    recipe: str
    imported: Collection[str]  # the names under which scores were imported

    def _imported(self, term: Term) -> Imported | None:
        """Return the scores that a term names. A method of that name wins, unless it says so."""
        by_name = {name.lower(): name for name in self.imported}
        if term.recipe == "imported":
            return Imported(lookup(by_name, term.name, "import"))
        if term.name in by_name and term.name not in {*METHODS.all(), *FUSIONS}:
            return Imported(by_name[term.name])
        return None

    def methods(self, term: Term) -> list[type[Method[Any]]]:
        """Return the classes behind a term."""
        if self._imported(term):
            return []
        if term.name in FUSIONS:
            return [each for part in parse_terms(FUSIONS[term.name]) for each in self.methods(part)]
        if not names_a_file(term.name) and term.name not in METHODS.broken:
            known = dict.fromkeys([*METHODS.all(), *FUSIONS, *self.imported])
            lookup(known, term.name, "method")
        return [METHODS.get(term.name)]

    def _term_entries(self, term: Term, settings: Mapping[str, Any]) -> Iterator[Entry]:
        if imported := self._imported(term):
            _check_used([], None, term.settings)
            yield imported
            return
        methods = self.methods(term)
        inner = replace(self, recipe=term.recipe or self.recipe)
        for own in _combinations(as_sweeps(term.settings), methods):
            entry: Entry
            if term.name in FUSIONS:
                (parts,) = inner.entries(parse_terms(FUSIONS[term.name]), {**settings, **own})
                assert isinstance(parts, Fusion)
                entry = Fusion(parts.terms, term.name)
            else:
                recipe = inner.recipe if methods[0].recipes else None
                entry = Variant.settle(methods[0], recipe, {**settings, **own})
            _check_used([entry], term.recipe, term.settings)
            yield entry

    def entries(self, terms: Sequence[Term], settings: Mapping[str, Any]) -> Iterator[Entry]:
        """Yield a method or a sum, once for each combination of the values in its brackets."""
        choices = [list(self._term_entries(term, settings)) for term in terms]
        _check_count(math.prod(map(len, choices)))
        weights = [term.weight for term in terms]
        for parts in product(*choices):
            yield parts[0] if len(parts) == 1 else Fusion(tuple(zip(weights, parts, strict=True)))


def _as_one(swept: Sequence[Entry]) -> Entry:
    """Return one entry for all of a sweep's. Each part of a fusion chooses its own setting."""
    first = swept[0]
    if isinstance(first, Fusion):
        terms = zip(*(entry.terms for entry in swept if isinstance(entry, Fusion)), strict=True)
        merged = [(same[0][0], _as_one([entry for _, entry in same])) for same in terms]
        return replace(first, terms=tuple(merged))
    candidates = tuple(dict.fromkeys(entry for entry in swept if isinstance(entry, Variant)))
    return Search(candidates) if len(candidates) > 1 else first


def _check_one_class_a_name(entries: Sequence[Entry]) -> None:
    classes: dict[str, type] = {}
    for variant in (variant for entry in entries for variant in variants_of(entry)):
        if classes.setdefault(variant.method.name, variant.method) is not variant.method:
            raise InputError(f"Two different methods are named {variant.method.name}. Rename one.")


def make_entries(
    methods: Sequence[MethodChoice],
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    imported: Collection[str] = (),
    for_tuning: bool = False,
) -> list[Entry]:
    """Return an entry for each method, or for tuning, one for each combination of its values.

    The recipe and each setting go to the methods that have them, and one method at least must.
    """
    resolver = _Resolver(recipe or DEFAULT_RECIPE, imported)
    entries: list[Entry] = []
    for method in methods:
        terms = parse_terms(method if isinstance(method, str) else METHODS.adopt(method).name)
        classes = [each for term in terms for each in resolver.methods(term)]
        swept = dict.fromkeys(
            entry
            for chosen in _combinations(settings or {}, classes)
            for entry in resolver.entries(terms, chosen)
        )
        entries += swept if for_tuning else [_as_one(list(swept))]
    _check_used(entries, recipe, settings or {})
    _check_one_class_a_name(entries)
    return list(dict.fromkeys(entries))
