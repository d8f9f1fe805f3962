"""What the streams on stacked flow share: everything but the encoding."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from actbench.arrays import Array
from actbench.flow.encodings import Encoding
from actbench.machine import devices
from actbench.methods.contract import Clip, Method, TrainingSet
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Resampled
from actbench.streams.recipe import RECIPES, Recipe
from actbench.streams.sampling import FlowClip

R = TypeVar("R", bound=Recipe)


def _flow_clips(clips: Sequence[Clip]) -> list[FlowClip]:
    return [FlowClip(clip.frames - 1, partial(clip.read, "flow")) for clip in clips]


class FlowStream(Method[R]):
    recipes = RECIPES

    @staticmethod
    @abstractmethod
    def encoding(parameters: R) -> Encoding: ...

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        return {"flow": Encoded(Resampled(flow, *parameters.frame_shape), cls.encoding(parameters))}

    @property
    def pretraining(self) -> str | None:
        return self.parameters.backbone if self.parameters.pretrained else None

    def fit(self, training: TrainingSet) -> None:
        from actbench.streams.training import train_stream

        self.device = devices(self.context.device)[0]
        self._stream = train_stream(
            _flow_clips(training.clips),
            training.labels,
            training.class_count,
            self.parameters,
            self.encoding(self.parameters),
            self.context.seed,
            self.device,
            self.context.reporter,
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._stream.score(_flow_clips(clips), self.context.reporter)
