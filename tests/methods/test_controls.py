import numpy as np

from actbench._utils.progress import Reporter
from actbench.methods.base import METHODS, Clip, Context, NoParameters, TrainingSet


def predictions(name, lengths):
    method = METHODS.get(name)(NoParameters(), Context(0, "cpu", Reporter()))
    clips = [Clip(frames, None) for frames in (10, 11, 12, 13, 40, 41, 42, 43, 44)]
    method.fit(TrainingSet(clips, np.array([1] * 4 + [3] * 5), np.arange(9), 5))
    return method.predict([Clip(frames, None) for frames in lengths]).argmax(axis=1).tolist()


def test_majority_picks_the_commonest_class():
    assert predictions("majority", [9, 50]) == [3, 3]


def test_length_picks_by_length():
    assert predictions("length", [9, 50]) == [1, 3]
