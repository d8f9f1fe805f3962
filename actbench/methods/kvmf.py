"""The two streams of key volume mining (Zhu et al., 2016). `kvmf` is their fusion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from actbench._utils.arrays import Bytes
from actbench.flow.encodings import XY
from actbench.methods.base import Clip, register
from actbench.methods.streams import R, StreamMethod
from actbench.methods.trained import flows_of
from actbench.nn.recipe import SPATIAL_RECIPES, TEMPORAL_RECIPES, FlowRecipe, Recipe, Recipes
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.flow import MotionEdges

if TYPE_CHECKING:  # it imports torch
    from actbench.nn.network import VideoClassifier

_CANDIDATES_PER_VOLUME = 8
_FLOWS_PER_PROPOSAL = 10


@dataclass(frozen=True)
class VolumeSampler(ViewSampler):
    """Cuts a bag of `segments` volumes, each with its own start and crop."""

    def training_views(self, clip: FrameSequence, rng: np.random.Generator) -> Bytes:
        """Return volumes that are drawn in proportion to the motion edges in them."""
        assert clip.companion
        volumes = []
        for _ in range(self.recipe.segments):
            start = int(rng.integers(self.start_count(clip)))
            first = min(start, clip.companion.length - 1)
            edges = clip.companion.read(first, first + _FLOWS_PER_PROPOSAL, None).sum(axis=0)
            crops = [self.random_crop(rng) for _ in range(_CANDIDATES_PER_VOLUME)]
            strengths = np.array([crop.window(edges, clip.layout).mean() for crop in crops]) + 1e-6
            chosen = rng.choice(len(crops), p=strengths / strengths.sum())
            volumes.append(self.view(clip, start, crops[chosen]))
        return np.stack(volumes)


def _recipes(stream: Recipes, small: dict[str, int]) -> Recipes:
    """Return a stream's recipes with bags of volumes."""
    return {
        "small": stream["small"] | {"segments": 3, "smallest_crop_px": 168} | small,
        "paper": stream["paper"] | {"segments": 6, "batch": 48, "smallest_crop_px": 168},
        "tiny": stream["tiny"] | {"segments": 2},
    }


class KeyVolumes(StreamMethod[R]):
    """A stream that mines each training video for the volume that shows its class."""

    version = 1

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        return super().inputs(parameters, flow) | {"edges": MotionEdges(flow)}

    def _frame_sequences(self, clips: Sequence[Clip]) -> list[FrameSequence]:
        pairs = zip(super()._frame_sequences(clips), clips, strict=True)
        return [replace(own, companion=flows_of(clip, "edges")) for own, clip in pairs]

    def _make_sampler(self) -> ViewSampler:
        return VolumeSampler(**vars(super()._make_sampler()))

    def _make_model(
        self, class_count: int, device: str, *, with_weights: bool
    ) -> "VideoClassifier":
        from actbench.nn.architectures.streams import KeyVolumeClassifier

        model = self._make_stream(KeyVolumeClassifier, class_count, device, with_weights)
        model.start_at_prior()
        return model


@register
class KvmfRgb(KeyVolumes[Recipe]):
    name = "kvmf-rgb"
    summary = "Key volume mining on RGB frames"
    parameter_class = Recipe
    recipes = _recipes(SPATIAL_RECIPES, small={"input_px": 128, "epochs": 5})

    @staticmethod
    def encoding(parameters: Recipe) -> None:
        return None


@register
class KvmfFlow(KeyVolumes[FlowRecipe]):
    name = "kvmf-flow"
    summary = "Key volume mining on the x and y of stacked flow"
    parameter_class = FlowRecipe
    recipes = _recipes(TEMPORAL_RECIPES, small={"epochs": 12, "batch": 15})

    @staticmethod
    def encoding(parameters: FlowRecipe) -> XY:
        return XY()
