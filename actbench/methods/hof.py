"""The histogram of optical flow that the CSP paper compares itself with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import check_ranges
from actbench.features.classifiers import Kind
from actbench.features.directions import by_segment
from actbench.methods.base import Clip, TrainingSet
from actbench.methods.registry import register
from actbench.methods.tabular import TabularMethod, TabularParameters
from actbench.representations.base import Representation
from actbench.representations.frames import GreyFrames
from actbench.representations.thumbnails import Directions, Thumbnails


@dataclass(frozen=True)
class HofParameters(TabularParameters):
    classifier: Kind = "forest"
    size_px: int = 128  # 0 keeps the frames whole
    spans: int = 10

    def __post_init__(self) -> None:
        check_ranges(self, {"spans": (1, 100)} | ({"size_px": (8, 128)} if self.size_px else {}))


@register
class Hof(TabularMethod[HofParameters]):
    name = "hof"
    version = 1
    summary = "A histogram of Farnebäck flow over time and direction"
    parameter_class = HofParameters

    @classmethod
    def inputs(cls, parameters: HofParameters, flow: Representation) -> dict[str, Representation]:
        size_px = parameters.size_px
        return {"directions": Directions(Thumbnails.at(size_px) if size_px else GreyFrames())}

    def learn(self, training: TrainingSet) -> dict[str, Array]:
        key = (self.name, self.parameters.size_px, self.parameters.spans)
        return {"features": training.shared(key, lambda: self.features(training.clips, {}))}

    def features(self, clips: Sequence[Clip], learnt: Mapping[str, Array]) -> Array:
        return np.stack([by_segment(c.read("directions"), self.parameters.spans) for c in clips])
