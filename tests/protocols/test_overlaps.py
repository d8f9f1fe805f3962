"""Segments that overlap stay on one side under every protocol, whatever their groups."""

import numpy as np
import pytest

import actbench
from actbench.plugin import Method
from tests.helpers import shifting, write_video


class Stranger(Method):
    """Fails if it has trained on a test clip's recording, which a clip's length gives away."""

    name = "stranger"

    def fit(self, training):
        self.restore(
            {"lengths": np.array([c.frames for c in training.clips])}, training.class_count
        )

    def state(self):
        return {"lengths": self.lengths}

    def restore(self, state, class_count):
        self.lengths, self.class_count = state["lengths"], class_count

    def predict(self, clips):
        assert not {clip.frames for clip in clips}.intersection(self.lengths)
        return np.full((len(clips), self.class_count), 1 / self.class_count)


def prepare_windows(folder, folds=None):
    """Eight recordings, each with two windows that are a frame apart and in different groups."""
    rows = ["video,start,end,label,group" + ",fold" * bool(folds)]
    for number in range(8):
        write_video(folder / f"videos/{number}.avi", shifting(20, seed=number))
        for window in range(2):
            times = f"{window / 25},{(window + 10 + number) / 25}"
            fold = f",{folds[number // 2][window]}" if folds else ""
            rows.append(f"{number}.avi,{times},{'ab'[number % 2]},g{number}-{window}{fold}")
    labels = folder / "labels.csv"
    labels.write_text("\n".join(rows))
    actbench.prepare("mine", folder / "videos", labels, flow="none", progress=False)


@pytest.mark.parametrize(
    "protocol",
    [
        "episodes[ways=2,shots=2,count=30]",
        "episodes[ways=2,shots=2,count=30,grouped=false]",
        "pairs[folds=3,grouped=false]",
        "few-shot[k=3,draws=1]",
        "validation",
    ],
)
def test_no_test_clip_overlaps_a_training_clip(tmp_path, protocol):
    prepare_windows(tmp_path)
    assert actbench.run(Stranger, protocol=protocol, splits=1, progress=False).runs


def test_validation_holds_out_no_window_whose_neighbour_another_fold_tests(tmp_path):
    prepare_windows(tmp_path, folds=[(1, 1), (2, -1), (2, -1), (2, -1)])
    assert actbench.run(Stranger, protocol="validation", splits=1, progress=False).runs
