"""What the trained networks share: everything but their input."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench._utils.devices import network_device
from actbench.flow.encodings import Encoding, MagnitudeOrientation
from actbench.methods.base import Clip, Method, Start, TrainingSet
from actbench.nn.recipe import FlowRecipe, Recipe
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Shrunk
from actbench.representations.frames import Rgb

if TYPE_CHECKING:  # these import torch, which most commands do not need
    from actbench.nn.loader import Loader
    from actbench.nn.network import StackedFrameClassifier

R = TypeVar("R", bound=Recipe)

_IMAGENET_STD = 0.226 * 255
_ORIENTATION_WEIGHT = 0.25  # it is noise wherever little moves

BoundPx = Annotated[
    float, Field(gt=0, allow_inf_nan=False, description="Flow is clipped to this many pixels")
]


class StreamMethod(Method[R]):
    """An image network trained on RGB frames or on stacked flow. A subclass gives `encoding`."""

    shares_training = True

    @staticmethod
    @abstractmethod
    def encoding(parameters: R) -> Encoding | None:
        """Return how the network's flow is encoded, or None if its input is RGB."""

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        encoding = cls.encoding(parameters)
        if encoding is None:
            return {"rgb": Rgb()}
        assert isinstance(parameters, FlowRecipe)
        source = Shrunk(flow, *parameters.frame_shape) if parameters.frame_px else flow
        return {"flow": Encoded(source, encoding)}

    @classmethod
    def start(cls, parameters: R) -> Start:
        return Start.of(parameters.backbone, parameters.pretrained, parameters.weights)

    def fit(self, training: TrainingSet) -> None:
        from actbench.nn.checkpoints import Checkpoints
        from actbench.nn.datasets import TrainingViews
        from actbench.nn.trainer import Trainer

        recipe = self.parameters
        seed = self.context.seed
        clips = self._frame_sequences(training.clips)
        self._model = self._make_model(recipe, training.class_count)
        self._model.set_normalisation(*self._normalisation(clips))
        dataset = TrainingViews(self._sampler, clips, training.labels, seed)
        trainer = Trainer(
            self._model,
            steps=recipe.step_count(len(clips)),
            class_count=training.class_count,
            seed=seed,
        )
        history = trainer.fit(
            batches=partial(self._loader().training_batches, dataset),
            checkpoints=Checkpoints(self.context.checkpoint),
            reporter=self.context.reporter,
        )
        self.fit_info.earlier_seconds = history.earlier_seconds
        self.fit_info.curve = list(zip(history.losses, history.learning_rates, strict=True))

    def predict(self, clips: Sequence[Clip]) -> Array:
        from actbench.nn.datasets import EvaluationViews

        dataset = EvaluationViews(self._sampler, self._frame_sequences(clips))
        scores = []
        with self.context.reporter.bar("testing", len(clips)) as advance:
            for views in self._loader().evaluation_batches(dataset):
                scores.append(self._model.probabilities(views))
                advance()
        return np.stack(scores)

    def state(self) -> dict[str, Array]:
        tensors = self._model.state_dict()
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        import torch

        untrained = replace(self.parameters, pretrained=False, weights="")
        self._model = self._make_model(untrained, class_count)
        tensors = {name: torch.from_numpy(array) for name, array in state.items()}
        self._model.load_state_dict(tensors)

    @cached_property
    def _sampler(self) -> ViewSampler:
        recipe = self.parameters
        encoding = self.encoding(recipe)
        if encoding is None:
            return ViewSampler(recipe, encoding=None, length=1)
        assert isinstance(recipe, FlowRecipe)
        return ViewSampler(recipe, encoding, length=recipe.flows)

    def _frame_sequences(self, clips: Sequence[Clip]) -> list[FrameSequence]:
        if self._sampler.encoding is None:
            return [FrameSequence(clip.frames, partial(clip.read, "rgb")) for clip in clips]
        return [FrameSequence(clip.frames - 1, partial(clip.read, "flow")) for clip in clips]

    def _loader(self) -> "Loader":
        from actbench.nn.loader import Loader, worker_count

        device = self.fit_info.device
        return Loader(device, worker_count(device, self._sampler, self.context.reporter))

    def _make_model(self, recipe: Recipe, class_count: int) -> "StackedFrameClassifier":
        """Return a new model on this process's device, and record that device and its precision."""
        import torch

        from actbench.nn.backbone import make_backbone
        from actbench.nn.network import StackedFrameClassifier

        torch.manual_seed(self.context.seed)
        torch.backends.cudnn.deterministic = True
        device = network_device(self.context.device)
        channels = self._sampler.length * self._sampler.channels
        backbone = make_backbone(recipe, channels, class_count)
        model = StackedFrameClassifier(backbone, recipe, channels, device)
        self.fit_info.device = device
        self.fit_info.precision = model.precision
        return model

    def _normalisation(self, clips: Sequence[FrameSequence]) -> tuple[Array, Array]:
        """Return the mean to subtract from each channel, and the deviation to divide it by."""
        recipe = self.parameters
        encoding = self._sampler.encoding
        if encoding is None:
            config: Any = self._model.backbone.pretrained_cfg
            return 255 * np.array(config["mean"]), 255 * np.array(config["std"])
        assert isinstance(recipe, FlowRecipe)
        if recipe.scaling == "centred":
            return np.full(2, 128.0), np.full(2, _IMAGENET_STD)
        mean, std = self._sampler.statistics(clips, np.random.default_rng(self.context.seed))
        if recipe.scaling == "weighted" and isinstance(encoding, MagnitudeOrientation):
            std[1] /= _ORIENTATION_WEIGHT
        return mean, std
