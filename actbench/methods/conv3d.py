"""Plain 3D networks: `c3d` (Tran et al., 2015) and `slow-fusion` (Karpathy et al., 2014)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from pydantic import Field

from actbench._utils.arrays import Array, prefixed, unprefixed
from actbench.errors import InputError
from actbench.features.classifiers import LinearClassifier, Penalty, check_fits_svm
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.trained import TrainedNetwork
from actbench.nn.recipe import SMALL_CLIPS, TINY_CLIPS, ClipRecipe, Recipes
from actbench.nn.sampling import ClipSampler, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.frames import Rgb

if TYPE_CHECKING:  # torch takes seconds to import, and most commands do not need it
    from actbench.nn.architectures.conv3d import C3dNetwork
    from actbench.nn.network import VideoClassifier


R = TypeVar("R", bound=ClipRecipe)


class ClipMethod(TrainedNetwork[R]):
    """A network on a run of `frames` RGB frames. A subclass gives the model."""

    frames: ClassVar[int]

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        return {"rgb": Rgb.at(parameters.frame_px)}

    def _make_sampler(self) -> ViewSampler:
        return ClipSampler(self.parameters, None, self.frames, self.parameters.stride)


_C3D_RECIPES: Recipes = {
    "small": SMALL_CLIPS | {"input_px": 40, "stride": 1, "epochs": 20, "test_samples": 3},
    "paper": {
        "input_px": 112,
        "optimiser": "sgd",
        "learning_rate": 0.003,
        "weight_decay": 0.0005,
        "epochs": 16,
        "test_samples": 20,
    },
    "tiny": TINY_CLIPS,
}


@dataclass(frozen=True)
class C3dParameters(ClipRecipe):
    frozen: Annotated[bool, Field(description="Use `weights` as they are, untrained")] = False
    c: Penalty = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and not self.weights:
            raise InputError("frozen needs weights")


@register
class C3d(ClipMethod[C3dParameters]):
    """A linear SVM on the mean fc6 of a video's clips."""

    name = "c3d"
    version = 1
    summary = "A linear SVM on a network of 3x3x3 convolutions over 16 frames"
    parameter_class = C3dParameters
    recipes = _C3D_RECIPES
    frames = 16
    _model: "C3dNetwork"

    @classmethod
    def recipe_values(cls, recipe: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """With weights, every recipe has the paper's network, and leaves it frozen as that does."""
        values = cls.recipes[recipe]
        if settings.get("weights"):
            return {**cls.recipes["paper"], "test_samples": values["test_samples"], "frozen": True}
        return values

    def _make_model(self, class_count: int, device: str, *, with_weights: bool) -> "C3dNetwork":
        from actbench.nn.architectures.conv3d import C3dNetwork

        model = C3dNetwork(self.parameters, self.frames, class_count, device)
        if with_weights and self.parameters.weights:
            model.load_pretrained(self.parameters.weights)
        return model

    def embed(self, clips: Sequence[Clip]) -> Array:
        return self._for_each_clip(self._model.descriptor, clips, "describing")

    def _train(self, training: TrainingSet) -> None:
        from actbench.features.svm import fit_linear_svm

        check_fits_svm(training.labels, self.name)
        if not self.parameters.frozen:
            super()._train(training)
        self._svm = fit_linear_svm(
            self.embed(training.clips),
            training.labels,
            training.groups,
            class_count=training.class_count,
            c=self.parameters.c,
            seed=self.context.seed,
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._svm.probabilities(self.embed(clips))

    def state(self) -> dict[str, Array]:
        return prefixed(super().state(), "network.") | prefixed(vars(self._svm), "svm.")

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        super().restore(unprefixed(state, "network."), class_count)
        self._svm = LinearClassifier(**unprefixed(state, "svm."))


_SLOW_FUSION_RECIPES: Recipes = {
    "small": SMALL_CLIPS | {"input_px": 56, "width": 1 / 3, "epochs": 40},
    "paper": {
        "input_px": 170,
        "frame_px": 200,
        "batch": 32,
        "optimiser": "sgd",
        "learning_rate": 0.001,
        "weight_decay": 0.0005,
        "epochs": 100,
        "test_samples": 20,
    },
    "tiny": TINY_CLIPS,
}


@register
class SlowFusion(ClipMethod[ClipRecipe]):
    """The best of the networks of Karpathy et al."""

    name = "slow-fusion"
    version = 1
    summary = "A 3D network that joins 10 frames step by step"
    parameter_class = ClipRecipe
    recipes = _SLOW_FUSION_RECIPES
    frames = 10

    def _make_model(
        self, class_count: int, device: str, *, with_weights: bool
    ) -> "VideoClassifier":
        from actbench._utils.torch_utils import load_weights
        from actbench.nn.architectures.conv3d import SlowFusionNetwork

        model = SlowFusionNetwork(self.parameters, self.frames, class_count, device)
        if with_weights and self.parameters.weights:
            load_weights(model, self.parameters.weights, self.name, new="head.")
        return model
