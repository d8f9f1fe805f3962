"""A linear SVM on the features of C3D (Tran et al., 2015)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from actbench._utils.arrays import Array, prefixed, unprefixed
from actbench.errors import InputError
from actbench.features.classifiers import Penalty, check_fits_svm
from actbench.features.logistic import LinearClassifier
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.clip_method import ClipMethod
from actbench.nn.recipe import SMALL_CLIPS, TINY_CLIPS, ClipRecipe, Recipes

if TYPE_CHECKING:  # it imports torch
    from actbench.nn.architectures.c3d import C3dNetwork

_RECIPES: Recipes = {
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
    name = "c3d"
    version = 1
    summary = "A linear SVM on a network of 3x3x3 convolutions over 16 frames"
    parameter_class = C3dParameters
    recipes = _RECIPES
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
        from actbench.nn.architectures.c3d import C3dNetwork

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
