from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from actbench import ActbenchError, open_dataset
from actbench.datasets.dataset import Dataset
from actbench.experiment.model import make_clip
from actbench.experiment.splits import checked_splits
from actbench.features import csp
from actbench.flow.encodings import XY
from actbench.protocols.pairs import PaddedSplit, Pairs
from actbench.representations.flow import Encoded
from tests.helpers import compared, prepare_from, run_methods, write_video

FALL_RISE = Pairs(("rise", "fall"), folds=4)


def test_pairs_are_balanced_and_folds_keep_sources_whole(demo, workspace):
    videos = [v for v in demo.manifest.videos if v.label != 0 or v.group > "scene04"]
    uneven = Dataset(workspace, replace(demo.manifest, videos=tuple(videos)))
    splits = checked_splits(uneven, Pairs())
    assert [split.number for split in splits] == list(range(1, 29))
    split = splits[0]
    assert Counter(split.dataset.videos[each].label for each in set(split.videos.test_ids)) == {
        0: 7,
        1: 7,
    }
    for fold in split.videos.folds:
        train, test = ({demo.videos[each].group for each in ids} for ids in (fold.train, fold.test))
        assert train.isdisjoint(test)
        assert sorted(fold.train + fold.test) == sorted(split.videos.test_ids)
    assert checked_splits(uneven, Pairs(), [1])[0].videos.folds == split.videos.folds
    assert checked_splits(uneven, Pairs(seed=1), [1])[0].videos.folds != split.videos.folds


def test_a_class_from_one_source_is_refused(demo, workspace):
    videos = [
        replace(v, group="film") if v.id.startswith("fall") else v for v in demo.manifest.videos
    ]
    with pytest.raises(ActbenchError, match="at least 2 source groups"):
        checked_splits(Dataset(workspace, replace(demo.manifest, videos=tuple(videos))), FALL_RISE)


@pytest.mark.slow
def test_models_share_a_folds_filters_which_see_only_its_training_clips(demo, monkeypatch):
    sizes, contrasts = [], csp.contrasts
    monkeypatch.setattr(
        csp, "contrasts", lambda s, labels: sizes.append(len(s)) or contrasts(s, labels)
    )
    names = ["csp[q=3]", "csp[features=more,classifier=knn]", "hof", "csp+hof"]
    together = run_methods(demo, *names, settings={"shrinkage": 0.5}, protocol=FALL_RISE)
    assert sizes == [18] * 4
    assert together[0].record.classes == ("fall", "rise")
    assert together[2].correct.mean() > 0.9
    assert together[3].record.ids == together[2].record.ids
    (alone,) = run_methods(demo, names[1], settings={"shrinkage": 0.5}, seed=1, protocol=FALL_RISE)
    np.testing.assert_array_equal(alone.scores, together[1].scores)


@pytest.mark.slow
def test_length_does_not_leak_unless_clips_are_padded_by_class(workspace, tmp_path):
    """One kind of motion, filmed for 20 frames in one class and for 120 in the other."""
    random, columns = np.random.default_rng(0), np.arange(32)
    for name, frames in (("long", 120), ("short", 20)):
        for number in range(50):
            turns, phase, slope = random.uniform([1, 0, 0.1], [3, 7, 0.5])
            angles = phase + np.linspace(0, turns * 2 * np.pi, frames, endpoint=False)
            waves = np.sin(angles[:, None, None] + slope * columns + columns[:, None] / 5)
            pictures = 128 + 60 * waves + random.normal(0, 8, waves.shape)
            write_video(tmp_path / "videos" / name / f"{number}.avi", pictures.astype(np.uint8))
    prepare_from(workspace, tmp_path / "videos", flow="none")

    def accuracy(method, **protocol):
        pairs, settings = Pairs(folds=5, **protocol), {"features": "more", "shrinkage": 0.5}
        (run,) = run_methods(open_dataset(), method, settings=settings, protocol=pairs)
        return run.correct.mean()

    assert accuracy("csp") == pytest.approx(0.5, abs=0.12)
    assert accuracy("csp[classifier=forest]") == pytest.approx(0.5, abs=0.12)
    assert accuracy("csp[frames=0]", padded=True, grouped=False) > 0.9


@pytest.mark.slow
def test_padded_runs_are_marked_and_ranked_apart(demo, workspace):
    padded = replace(FALL_RISE, padded=True, grouped=False)
    run_methods(demo, "hof[classifier=knn]", protocol=padded)
    run_methods(demo, "hof[classifier=lda]", protocol=FALL_RISE)
    board = compared(workspace, protocol=padded).leaderboard
    assert "uses test labels" in board.title
    assert [row.name for row in board.rows] == ["hof[classifier=knn]"]
    with pytest.raises(ActbenchError, match="several protocols"):
        compared(workspace)
    run_methods(demo, "length")
    assert [row.name for row in compared(workspace).leaderboard.rows] == ["length"]


def test_nothing_moves_between_the_copies_of_a_padded_frame(demo):
    video, inputs = demo.videos["fall/scene00"], {"flow": demo.flow, "xy": Encoded(demo.flow, XY())}
    plain = make_clip(demo.cache, video.sha256, video.frames, inputs)
    padded = PaddedSplit([], frames_by_label=[50]).present(plain, 0, inputs)
    flows = padded.read("flow")
    moving = flows.any(axis=(1, 2, 3))
    assert (padded.frames, len(flows)) == (50, 49)
    np.testing.assert_array_equal(flows[moving], plain.read("flow"))
    assert (padded.read("xy")[~moving] == 128).all()
    np.testing.assert_array_equal(padded.read("flow", 40, 49), flows[40:])
