"""The user's code with which the workspace beside it was made."""

from dataclasses import dataclass

import numpy as np

from actbench.plugin import ItemWise, Method


@dataclass(frozen=True)
class Scaled(ItemWise):
    name = "scaled"

    def convert(self, item):
        return np.loadtxt("scale.txt") * item.mean(axis=(0, 1))


@dataclass(frozen=True)
class Settings:
    sign: int = 1


class Direction(Method):
    parameter_class = Settings

    @classmethod
    def inputs(cls, parameters, flow):
        return {"scaled": Scaled(flow)}

    def fit(self, training):
        pass

    def predict(self, clips):
        means = np.array([clip.read("scaled").mean(axis=0) for clip in clips])
        return np.eye(2)[(self.parameters.sign * means).argmin(axis=1)]

    def state(self):
        return {}

    def restore(self, state, class_count):
        pass
