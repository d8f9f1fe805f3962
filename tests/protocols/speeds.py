"""Methods on the demo's mean flow, which stand in for those on a frozen model."""

import numpy as np

from actbench.plugin import Method, Start, to_pixels


class Nearest(Method):
    """Scores a class by its nearest training video."""

    @classmethod
    def inputs(cls, parameters, flow):
        return {"flow": flow}

    def embed(self, clips):
        flows = (to_pixels(clip.read("flow", 2, 3)) for clip in clips)
        return np.array([flow[0, ::24, ::24].ravel() + 0.01 for flow in flows])

    def fit(self, training):
        self.restore({"x": self.embed(training.clips), "y": training.labels}, training.class_count)

    def predict(self, clips):
        gaps = np.linalg.norm(self.embed(clips)[:, None] - self.saved["x"], axis=-1)
        scores = np.zeros((len(clips), self.class_count))
        np.maximum.at(scores.T, self.saved["y"], 1 / (1 + gaps.T))
        return scores / scores.sum(axis=1, keepdims=True)

    def state(self):
        return self.saved

    def restore(self, state, class_count):
        self.saved = dict(state)
        self.class_count = class_count


class ByName(Method):
    """Prefers the classes whose names come first in the alphabet, and has no training."""

    needs_training = False

    @classmethod
    def start(cls, parameters):
        return Start("weights", kinetics=True)

    def fit(self, training):
        assert not training.clips
        self.logits = -np.argsort(np.argsort(training.classes)).astype(float)

    def predict(self, clips):
        return np.tile(self.logits, (len(clips), 1))

    def state(self):
        return {"logits": self.logits}

    def restore(self, state, class_count):
        self.logits = state["logits"]
