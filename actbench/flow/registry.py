"""Presets and flow estimators by name."""

from typing import TypeAlias

from actbench._utils.registry import Registry, names_a_file
from actbench._utils.terms import configured, full_name, parse_name
from actbench.errors import InputError, lookup
from actbench.flow.estimator import FlowEstimator
from actbench.flow.presets import NO_FLOW, PRESETS, Preset
from actbench.flow.raft import Raft

ESTIMATORS: Registry[FlowEstimator] = Registry(
    "flow estimator", FlowEstimator, group="actbench.flows", reserved=(*PRESETS, NO_FLOW)
)
ESTIMATORS.register(Raft)

FlowChoice: TypeAlias = str | FlowEstimator | type[FlowEstimator]


def get_estimator(choice: FlowChoice) -> tuple[str, Preset | FlowEstimator]:
    """Return the full name and the estimator that a user's choice means.

    It is a class, an instance, or a text such as `tvl1`, `raft[iterations=6]` or `FILE.py:CLASS`.
    """
    if isinstance(choice, str):
        term = parse_name(choice, "flow")
        if term.name in PRESETS:
            if term.settings:
                raise InputError(f"The flow preset {term.name} has no settings.")
            return term.name, PRESETS[term.name]
        if not names_a_file(term.name) and term.name not in ESTIMATORS.broken:
            lookup({**PRESETS, **ESTIMATORS.all()}, term.name, "flow preset")
        estimator = configured(ESTIMATORS.get(term.name), term)
    elif isinstance(choice, type):
        estimator = configured(ESTIMATORS.adopt(choice), parse_name(choice.name, "flow"))
    else:
        ESTIMATORS.adopt(type(choice))
        estimator = choice
    return full_name(estimator.name, estimator), estimator
