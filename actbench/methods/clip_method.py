"""What the methods on a plain 3D convolutional network share."""

from typing import ClassVar, TypeVar

from actbench.methods.trained import TrainedNetwork
from actbench.nn.recipe import ClipRecipe
from actbench.nn.sampling import ClipSampler, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.frames import Rgb

R = TypeVar("R", bound=ClipRecipe)


class ClipMethod(TrainedNetwork[R]):
    """A network on a run of `frames` RGB frames. A subclass gives the model."""

    frames: ClassVar[int]

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        return {"rgb": Rgb.at(parameters.frame_px)}

    def _make_sampler(self) -> ViewSampler:
        return ClipSampler(self.parameters, None, self.frames, self.parameters.stride)
