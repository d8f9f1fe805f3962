"""What holds for every registered method."""

from dataclasses import replace

import numpy as np
import pytest

from actbench import ActbenchError, open_dataset
from actbench.evaluation.model import Model
from actbench.evaluation.variants import make_variants
from actbench.methods.contract import Context
from actbench.methods.registry import all_methods
from actbench.progress import Reporter


def fit(name, dataset, ids, seed=0):
    quick = ("tiny", {"epochs": 1, "test_samples": 1}) if all_methods()[name].recipes else ()
    (variant,) = make_variants([name], *quick)
    return Model.fit(variant, dataset, ids, Context(seed, "cpu", Reporter()))


@pytest.mark.parametrize("name", all_methods())
def test_scores_are_probabilities_that_repeat_and_ignore_test_labels(demo, name):
    split = demo.splits[1]
    without_a_class = [each for each in split.train if demo.videos[each].label != 2]
    scores = fit(name, demo, without_a_class).score(demo, split.test)
    assert scores.shape == (len(split.test), len(demo.classes))
    assert scores.min() >= 0
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    for each in split.test:
        demo.videos[each] = replace(demo.videos[each], label=0)
    again = fit(name, demo, without_a_class).score(demo, split.test[::-1])
    np.testing.assert_array_equal(again[::-1], scores)


@pytest.mark.parametrize("name", all_methods())
def test_a_model_refuses_its_training_videos(demo, name):
    model = fit(name, demo, demo.splits[1].train[::4])
    with pytest.raises(ActbenchError, match="was trained on the test videos"):
        model.score(demo, demo.splits[2].test)


@pytest.mark.parametrize("name", [name for name, kind in all_methods().items() if not kind.control])
def test_a_model_refuses_other_flow(demo, name):
    model = fit(name, demo, demo.splits[1].train[::4])
    with pytest.raises(ActbenchError, match="not trained on opencv flow"):
        model.score(open_dataset("demo", flow="opencv"), demo.splits[1].test)
