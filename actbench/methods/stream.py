"""What the trained networks share: everything but their input."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.devices import network_device
from actbench.flow.encodings import Encoding, MagnitudeOrientation
from actbench.methods.base import Clip, Method, Start, TrainingSet
from actbench.nn.recipe import FlowRecipe, Recipe
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded, Shrunk
from actbench.representations.frames import Rgb

if TYPE_CHECKING:
    from actbench.nn.loader import Loader
    from actbench.nn.network import Stream
    from actbench.nn.sampling import FrameSequence, Sampler

R = TypeVar("R", bound=Recipe)

_IMAGENET_DEVIATION = 0.226 * 255
_ORIENTATION_WEIGHT = 0.25  # it is noise wherever little moves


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
        from actbench.nn.sampling import Sampler

        recipe, encoding = self.parameters, self.encoding(self.parameters)
        return Sampler(
            recipe, encoding, recipe.flows if encoding and isinstance(recipe, FlowRecipe) else 1
        )

    def _loader(self, clips: Sequence[Clip]) -> "Loader":
        from actbench.nn.loader import Loader, worker_count
        from actbench.nn.sampling import FrameSequence

        sampler, device = self._sampler(), self.fit_info.device
        name, fewer = ("flow", 1) if sampler.encoding else ("rgb", 0)
        items = [FrameSequence(clip.frames - fewer, partial(clip.read, name)) for clip in clips]
        return Loader(sampler, items, device, worker_count(device, sampler, self.context.reporter))

    def _make_stream(self, recipe: Recipe, class_count: int) -> "Stream":
        import torch

        from actbench.nn.backbone import make_backbone
        from actbench.nn.network import Stream

        torch.manual_seed(self.context.seed)
        torch.backends.cudnn.deterministic = True
        channels, device = self._sampler().channels, network_device(self.context.device)
        stream = Stream(make_backbone(recipe, channels, class_count), recipe, channels, device)
        self.fit_info.device, self.fit_info.precision = device, stream.precision
        return stream

    def _scaling(self, clips: Sequence["FrameSequence"]) -> tuple[Array, Array]:
        recipe, sampler = self.parameters, self._sampler()
        if not sampler.encoding:
            config = self._stream.backbone.pretrained_cfg
            return 255 * np.array(config["mean"]), 255 * np.array(config["std"])  # type: ignore[index]
        assert isinstance(recipe, FlowRecipe)
        if recipe.scaling == "centred":
            return np.full(2, 128.0), np.full(2, _IMAGENET_DEVIATION)
        mean, deviation = sampler.statistics(clips, np.random.default_rng(self.context.seed))
        if recipe.scaling == "weighted" and isinstance(sampler.encoding, MagnitudeOrientation):
            deviation[1] /= _ORIENTATION_WEIGHT
        return mean, deviation

    def fit(self, training: TrainingSet) -> None:
        from actbench.nn.checkpoints import Checkpoints
        from actbench.nn.trainer import Trainer, learning_rate

        recipe, context = self.parameters, self.context
        self._stream = self._make_stream(recipe, training.class_count)
        loader = self._loader(training.clips)
        self._stream.set_scaling(*self._scaling(loader.clips))
        steps = recipe.step_count(len(loader.clips))
        trainer = Trainer(self._stream, steps, training.class_count, context.seed)
        batches = partial(loader.batches, training.labels, context.seed)
        history = trainer.run(batches, Checkpoints(context.checkpoint), context.reporter)
        self._stream.zero_grad()
        self.fit_info.earlier_seconds = history.earlier_seconds
        self.fit_info.curve = [
            (loss, learning_rate(recipe, step, steps)) for step, loss in enumerate(history.losses)
        ]

    def predict(self, clips: Sequence[Clip]) -> Array:
        scores = []
        with self.context.reporter.bar("testing", len(clips)) as advance:
            for views in self._loader(clips).views_to_test():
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
