"""The histogram of optical flow that the CSP paper compares itself with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.features.directions import by_segment
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.tabular import ClassifierChoice, TabularMethod, TabularParameters
from actbench.representations.base import Representation
from actbench.representations.frames import GreyFrames
from actbench.representations.thumbnails import Directions, Thumbnails

_MIN_SIZE_PX = 8


@dataclass(frozen=True)
class HofParameters(TabularParameters):
    classifier: ClassifierChoice = "forest"
    size_px: Annotated[
        int,
        Field(ge=0, le=128, description="The side that frames are shrunk to. 0 keeps them whole"),
    ] = 128
    spans: Annotated[
        int, Field(ge=1, le=100, description="Equal spans of time, each with a histogram")
    ] = 10

    def __post_init__(self) -> None:
        if 0 < self.size_px < _MIN_SIZE_PX:
            raise InputError(f"size_px must be 0, or at least {_MIN_SIZE_PX}, not {self.size_px}")


@register
class Hof(TabularMethod[HofParameters]):
    name = "hof"
    version = 1
    summary = "A histogram of Farnebäck flow over time and direction"
    parameter_class = HofParameters

    @classmethod
    def inputs(cls, parameters: HofParameters, flow: Representation) -> dict[str, Representation]:
        frames = Thumbnails.at(parameters.size_px) if parameters.size_px else GreyFrames()
        return {"directions": Directions(frames)}

    def fit_transform(self, training: TrainingSet) -> dict[str, Array]:
        key = (self.name, self.parameters.size_px, self.parameters.spans)
        return {"features": training.shared(key, lambda: self.transform(training.clips, {}))}

    def transform(self, clips: Sequence[Clip], learnt: Mapping[str, Array]) -> Array:
        return np.stack([by_segment(c.read("directions"), self.parameters.spans) for c in clips])
