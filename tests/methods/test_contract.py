"""What holds for every registered method."""

from dataclasses import replace

import numpy as np
import pytest

from actbench import ActbenchError, open_dataset, run
from actbench._utils.progress import Reporter
from actbench.datasets.manifest import Split
from actbench.experiment.model import Model, build_inputs
from actbench.experiment.variants import make_entries, setting_names
from actbench.methods.base import METHODS, Context
from actbench.methods.trained import TrainedNetwork
from actbench.results.render.as_data import as_json
from tests.encoders.small_models import save_small_model
from tests.helpers import compared, predicted, run_methods

QUICK = {
    "epochs": 1,
    "test_samples": 1,
    "backbone": "resnet10t",
    "pretrained": False,
    "input_px": 32,
    "size_px": 25,
    "samples": 500,
    "videos": 8,
    "words": 4,
    "pretraining_epochs": 1,
}
CONTEXT = Context(0, "cpu", Reporter())
# A bag of words is the same code on every descriptor, and each descriptor is tried with fv.
NAMES = [name for name in METHODS.all() if not name.endswith("-bow")] + ["hof-bow", "dt-bow"]


@pytest.fixture(params=[*NAMES, "tsn[input=xy]", "tsn[input=mos]", "mos[frame_px=0]"])
def variant(request, tmp_path):
    method = METHODS.all()[request.param.partition("[")[0]]
    settings = {key: QUICK[key] for key in setting_names(method) if key in QUICK}
    if method.name == "zero-shot":
        settings |= {"backbone": save_small_model("clip", tmp_path / "clip"), "input_px": 0}
    return make_entries([request.param], "tiny" if method.recipes else None, settings)[0]


@pytest.fixture
def demo(demo, workspace):
    """A quarter of its videos, as there are many methods."""
    videos = tuple(v for v in demo.manifest.videos if v.label < 4 and v.group < "scene06")
    ids = {video.id for video in videos}
    sides = ((split.train, split.test) for split in demo.manifest.splits)
    splits = tuple(Split(*(tuple(i for i in side if i in ids) for side in both)) for both in sides)
    replace(demo.manifest, videos=videos, splits=splits).save(workspace)
    return open_dataset()


def fit(variant, dataset, ids):
    build_inputs(
        dataset.cache, variant.inputs(dataset.flow).values(), dataset.manifest.videos, Reporter()
    )
    return Model.fit(variant, dataset, ids, CONTEXT)


@pytest.mark.slow
def test_a_dry_run_tries_every_network(demo):
    networks = {n: m for n, m in METHODS.all().items() if issubclass(m, TrainedNetwork)}
    for name, method in networks.items():
        settings = {key: QUICK[key] for key in setting_names(method) if key in QUICK}
        recipe = "tiny" if method.recipes else None
        plan = run(name, splits=1, recipe=recipe, settings=settings, dry_run=True, progress=False)
        (step,) = plan.to_dataframe().query("status == 'run'").itertuples()
        assert step.seconds > 0, name
        assert step.bytes > 0, name


@pytest.mark.slow
def test_scores_are_probabilities_that_repeat_and_ignore_test_labels(demo, variant):
    split = demo.splits[1]
    without_a_class = [video_id for video_id in split.train if demo.videos[video_id].label != 2]
    scores = fit(variant, demo, without_a_class).score(demo, split.test)
    assert scores.shape == (len(split.test), len(demo.classes))
    assert scores.min() >= 0
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    for video_id in split.test:
        demo.videos[video_id] = replace(demo.videos[video_id], label=0)
    model = fit(variant, demo, without_a_class)
    np.testing.assert_array_equal(model.score(demo, split.test[::-1])[::-1], scores)
    with pytest.raises(ActbenchError, match="was trained on the test videos"):
        model.score(demo, demo.splits[2].test)
    if variant.uses_flow:
        with pytest.raises(ActbenchError, match="not trained on opencv flow"):
            model.score(open_dataset("demo", flow="opencv"), split.test)


@pytest.mark.slow
def test_a_row_says_how_it_was_made_and_its_saved_model_gives_its_scores(demo, workspace, variant):
    (run,) = run_methods(demo, variant.row_name(), splits=2, flow="fast")
    (row,) = as_json(compared(workspace))["leaderboard"]
    assert (row["splits"], row["recipe"], row["pretraining"]) == ([2], variant.recipe, None)
    assert ("flow=fast" in row["name"]) == (row["flow"] == "fast") == variant.uses_flow
    assert run.record.training_ids == demo.splits[2].train
    paths = [demo.videos[video_id].path for video_id in run.record.ids[::5]]
    np.testing.assert_allclose(predicted(workspace, run, paths), run.scores[::5], atol=1e-5)
