"""The first two-stream network (Simonyan and Zisserman, 2014), with its fusion by an SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array, prefixed, unprefixed
from actbench._utils.records import key_values
from actbench.errors import InputError
from actbench.features.classifiers import Penalty, check_fits_svm, has_enough, held_out_groups
from actbench.features.logistic import LinearClassifier
from actbench.methods.base import Clip, Context, Method, Start, TrainingSet, register
from actbench.methods.spatial import Spatial
from actbench.methods.temporal import Temporal, TemporalParameters
from actbench.methods.trained import for_stage
from actbench.nn.recipe import SPATIAL_RECIPES, TEMPORAL_RECIPES, Recipe, Recipes
from actbench.representations.base import Representation

_SHARE = 0.2  # of each class, which is held out of the streams' training for the SVM

_FROM_SCRATCH = {"pretrained": False, "subtract_mean_flow": True}
_TEMPORAL: Recipes = {
    "small": _FROM_SCRATCH | {"backbone": "resnet10t", "epochs": 40, "spatial": "small"},
    "paper": TEMPORAL_RECIPES["paper"]
    | _FROM_SCRATCH
    | {"backbone": "cnn-m", "gain": 1.0, "learning_rate": 0.01, "dropout": 0.9}
    | {"first_decay": 50_000, "decay_every": 20_000, "steps": 80_000, "spatial": "paper"},
    "tiny": TEMPORAL_RECIPES["tiny"] | _FROM_SCRATCH | {"spatial": "tiny"},
}
_SPATIAL: Recipes = {
    "small": SPATIAL_RECIPES["small"] | {"input_px": 160, "dropout": 0.2},
    "paper": SPATIAL_RECIPES["paper"]
    | {"learning_rate": 0.01, "decay_every": 14_000, "steps": 20_000}
    | {"hidden_dropout": 0.5, "dropout": 0.5},
    "tiny": SPATIAL_RECIPES["tiny"] | {"epochs": 2},
}


@dataclass(frozen=True)
class TwoStream2014Parameters(TemporalParameters):
    """The temporal stream's settings, and a few for the spatial stream and the SVM."""

    spatial: Annotated[
        Literal["small", "paper", "tiny"], Field(description="The spatial stream's recipe")
    ] = "small"
    spatial_backbone: Annotated[
        str, Field(description="Its backbone, which `weights` are for. Empty is its recipe's")
    ] = ""
    c: Penalty = 1.0

    @property
    def spatial_recipe(self) -> Recipe:
        recipe = Recipe(**_SPATIAL[self.spatial], weights=self.weights, freeze_body=True)
        backbone = self.spatial_backbone or recipe.backbone
        return replace(recipe, backbone=backbone, precision=self.precision)

    @property
    def temporal_recipe(self) -> TemporalParameters:
        values = {each.name: getattr(self, each.name) for each in fields(TemporalParameters)}
        return replace(TemporalParameters(**values), weights="")

    @property
    def key_overrides(self) -> dict[str, Any]:
        return {"spatial_recipe": key_values(self.spatial_recipe)}


@register
class TwoStream2014(Method[TwoStream2014Parameters]):
    name = "two-stream-2014"
    version = 1
    summary = "A flow network from scratch and an RGB network's last layer, fused by an SVM"
    parameter_class = TwoStream2014Parameters
    recipes = _TEMPORAL
    shares_training = True
    uses_aspect = True

    def __init__(self, parameters: TwoStream2014Parameters, context: Context) -> None:
        super().__init__(parameters, context)
        temporal = Temporal(parameters.temporal_recipe, context)
        spatial = Spatial(parameters.spatial_recipe, for_stage(context, 1))
        self._streams: list[Method[Any]] = [spatial, temporal]
        self.fit_info = temporal.fit_info

    @classmethod
    def inputs(
        cls, parameters: TwoStream2014Parameters, flow: Representation
    ) -> dict[str, Representation]:
        return Spatial.inputs(parameters.spatial_recipe, flow) | Temporal.inputs(parameters, flow)

    @classmethod
    def start(cls, parameters: TwoStream2014Parameters) -> Start:
        return Spatial.start(parameters.spatial_recipe)

    def _joined_scores(self, clips: Sequence[Clip]) -> Array:
        return np.hstack([stream.predict(clips) for stream in self._streams])

    def fit(self, training: TrainingSet) -> None:
        from actbench.features.svm import fit_linear_svm

        check_fits_svm(training.labels, self.name)
        # On clips that the streams have learnt by heart, the SVM could not see their mistakes.
        held_out = held_out_groups(training.labels, training.groups, _SHARE, self.context.seed)
        for_svm = training.subset(held_out)
        if not has_enough(for_svm.labels) or set(for_svm.labels) != set(training.labels):
            raise InputError(
                f"{self.name} holds sources out for its SVM, so each class needs training videos"
                " from several sources."
            )
        for stream in self._streams:
            stream.fit(training.subset(~held_out))
        self._svm = fit_linear_svm(
            self._joined_scores(for_svm.clips),
            for_svm.labels,
            for_svm.groups,
            class_count=training.class_count,
            c=self.parameters.c,
            seed=self.context.seed,
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return self._svm.probabilities(self._joined_scores(clips))

    def state(self) -> dict[str, Array]:
        state = prefixed(vars(self._svm), "svm.")
        for stream in self._streams:
            state |= prefixed(stream.state(), f"{stream.name}.")
        return state

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._svm = LinearClassifier(**unprefixed(state, "svm."))
        for stream in self._streams:
            stream.restore(unprefixed(state, f"{stream.name}."), class_count)
