"""The built-in methods' settings: their ranges, their descriptions, and when a seed matters."""

from typing import get_type_hints

import numpy as np
import pytest
from pydantic import TypeAdapter

from actbench import ActbenchError
from actbench.experiment.variants import make_entries
from actbench.methods.base import METHODS
from tests.helpers import run_methods


def test_every_setting_has_a_description_and_every_number_a_range():
    for method in METHODS.all().values():
        if not method.__module__.startswith("actbench."):
            continue
        properties = TypeAdapter(method.parameter_class).json_schema()["properties"]
        for name, kind in get_type_hints(method.parameter_class).items():
            assert properties[name]["description"]
            if kind in (int, float):
                assert properties[name].keys() & {"minimum", "exclusiveMinimum"}, name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mos[batch=1]", "batch.* 2"),
        ("mos[learning_rate=nan]", "learning_rate"),
        ("mos[threshold=256]", "threshold.* 255"),
        ("temporal[bound_px=inf]", "bound_px.* finite"),
        ("tsn[flows=65]", "flows.* 64"),
        ("probe[c=0]", "c: .*greater"),
        ("knn[input_px=8]", "input_px must be 0, or at least 32"),
        ("knn[frames=256,clips=5]", "frames times clips"),
        ("csp[grid=0]", "grid.* 1"),
        ("csp[shrinkage=1.5]", "shrinkage.* 1"),
        ("hof[size_px=7]", "size_px must be 0, or at least 8"),
        ("hof-bow[words=16001]", "words.* 16000"),
        ("idt-fv[words=1025]", "words.* 1024"),
    ],
)
def test_a_setting_out_of_range_is_named(name, cause):
    with pytest.raises(ActbenchError, match=cause):
        make_entries([name])


def is_deterministic(name):
    (variant,) = make_entries([name])
    return variant.method.deterministic(variant.parameters)


@pytest.mark.parametrize("name", ["mos", "length", "hof", "hof-fv", "csp", "csp[classifier=knn]"])
def test_methods_that_draw_random_numbers_say_so(name):
    assert not is_deterministic(name)


@pytest.mark.slow
def test_no_seed_changes_a_deterministic_method(demo):
    names = [
        "majority",
        "csp[shrinkage=0.5,pixels=64]",
        "hof[classifier=knn,size_px=16]",
        "probe[backbone=test_resnet,pretrained=false,input_px=32,frames=1]",
    ]
    assert all(map(is_deterministic, names))
    for first, second in zip(
        run_methods(demo, *names, seed=0), run_methods(demo, *names, seed=1), strict=True
    ):
        np.testing.assert_allclose(first.scores, second.scores, atol=1e-6)
