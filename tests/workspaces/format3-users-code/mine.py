"""The user's code with which the workspace beside it was made."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from actbench.plugin import FlowEstimator, ItemWise, Method


class Difference(FlowEstimator):
    def estimate(self, frames, device):
        change = np.diff(frames.astype(np.float32), axis=0) / 16
        return np.stack([change, -change], axis=-1)


@dataclass(frozen=True)
class Energy(ItemWise):
    name = "energy"

    def convert(self, item):
        return np.abs(item).mean(axis=(0, 1))


class Nearest(Method):
    @classmethod
    def inputs(cls, parameters, flow):
        return {"energy": Energy(flow)}

    def fit(self, training):
        energies = np.array([clip.read("energy").mean() for clip in training.clips])
        self.restore({"energies": energies, "labels": training.labels}, training.class_count)

    def predict(self, clips):
        gaps = [np.abs(clip.read("energy").mean() - self.learnt["energies"]) for clip in clips]
        return np.eye(2)[self.learnt["labels"][np.argmin(gaps, axis=1)]]

    def state(self):
        return self.learnt

    def restore(self, state, class_count):
        self.learnt = state


def pooled():
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten())
