"""What the trained networks share: everything but their input."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from actbench.arrays import Array
from actbench.flow.encodings import Encoding
from actbench.machine import network_device
from actbench.methods.contract import Clip, Method, Start, TrainingSet
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Shrunk
from actbench.representations.frames import Rgb
from actbench.streams.recipe import FlowRecipe, Recipe

if TYPE_CHECKING:
    from actbench.streams.network import Stream
    from actbench.streams.sampling import Items, Sampler

R = TypeVar("R", bound=Recipe)

_IMAGENET_DEVIATION = 0.226 * 255


class StreamMethod(Method[R]):
    shares_training = True

    @staticmethod
    @abstractmethod
    def encoding(parameters: R) -> Encoding | None:
        """None is RGB."""

    @classmethod
    def inputs(cls, parameters: R, flow: Representation) -> dict[str, Representation]:
        if not (encoding := cls.encoding(parameters)):
            return {"rgb": Rgb()}
        assert isinstance(parameters, FlowRecipe)
        source = Shrunk(flow, *parameters.frame_shape) if parameters.frame_px else flow
        return {"flow": Encoded(source, encoding)}

    @classmethod
    def start(cls, parameters: R) -> Start:
        return Start.of(parameters.backbone, parameters.pretrained, parameters.weights)

    def _sampler(self) -> "Sampler":
        from actbench.streams.sampling import Sampler

        recipe, encoding = self.parameters, self.encoding(self.parameters)
        return Sampler(
            recipe, encoding, recipe.flows if encoding and isinstance(recipe, FlowRecipe) else 1
        )

    def _items(self, clips: Sequence[Clip]) -> list["Items"]:
        from actbench.streams.sampling import Items

        name, fewer = ("flow", 1) if self.encoding(self.parameters) else ("rgb", 0)
        return [Items(clip.frames - fewer, partial(clip.read, name)) for clip in clips]

    def _make_stream(self, recipe: Recipe, class_count: int) -> "Stream":
        import torch

        from actbench.streams.backbone import make_backbone
        from actbench.streams.network import Stream

        torch.manual_seed(self.context.seed)
        torch.backends.cudnn.deterministic = True
        channels, device = self._sampler().channels, network_device(self.context.device)
        stream = Stream(make_backbone(recipe, channels, class_count), recipe, channels, device)
        self.facts.device, self.facts.precision = device, stream.precision
        return stream

    def _scaling(self, clips: Sequence["Items"]) -> tuple[Array, Array]:
        recipe, sampler = self.parameters, self._sampler()
        if not sampler.encoding:
            config = self._stream.backbone.pretrained_cfg
            return 255 * np.array(config["mean"]), 255 * np.array(config["std"])  # type: ignore[index]
        if isinstance(recipe, FlowRecipe) and recipe.scaling == "centred":
            return np.full(2, 128.0), np.full(2, _IMAGENET_DEVIATION)
        return sampler.statistics(clips, np.random.default_rng(self.context.seed))

    def fit(self, training: TrainingSet) -> None:
        from actbench.streams.checkpoints import Checkpoints
        from actbench.streams.loader import Loader
        from actbench.streams.training import Trainer, learning_rate

        recipe, context, clips = self.parameters, self.context, self._items(training.clips)
        self._stream = self._make_stream(recipe, training.class_count)
        self._stream.set_scaling(*self._scaling(clips))
        loader = Loader(self._sampler(), clips, training.labels, context.seed, self.facts.device)
        steps = recipe.step_count(len(clips))
        trainer = Trainer(self._stream, steps, training.class_count, context.seed)
        history = trainer.run(loader.batches, Checkpoints(context.checkpoint), context.reporter)
        self._stream.zero_grad()
        self.facts.earlier_seconds = history.earlier_seconds
        self.facts.curve = [
            (loss, learning_rate(recipe, step, steps)) for step, loss in enumerate(history.losses)
        ]

    def predict(self, clips: Sequence[Clip]) -> Array:
        from actbench.streams.loader import views_to_test

        scores = []
        with self.context.reporter.bar("testing", len(clips)) as advance:
            for views in views_to_test(self._sampler(), self._items(clips), self.facts.device):
                scores.append(self._stream.probabilities(views))
                advance()
        return np.stack(scores)

    def state(self) -> dict[str, Array]:
        return {name: t.cpu().contiguous().numpy() for name, t in self._stream.state_dict().items()}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        import torch

        untrained = replace(self.parameters, pretrained=False, weights="")
        self._stream = self._make_stream(untrained, class_count)
        self._stream.load_state_dict({name: torch.from_numpy(a) for name, a in state.items()})
