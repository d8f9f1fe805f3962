"""Trains any image or video backbone, or a user's own module, on clips of RGB or flow."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from actbench._utils.settings import setting
from actbench.encoders.build import resolve
from actbench.encoders.spec import AnyBackbone, BackboneSpec, Revision, absolute
from actbench.errors import InputError
from actbench.flow.encodings import Encoding, get_encoding
from actbench.methods.base import Inputs, Start, register
from actbench.methods.frozen import MIN_INPUT_PX, Frames, Stride
from actbench.methods.trained import TrainedNetwork
from actbench.nn.recipe import Batch, Epochs, InputKind, Recipe, TestSamples
from actbench.nn.sampling import ClipSampler, ViewSampler
from actbench.representations.base import Representation
from actbench.representations.flow import Encoded
from actbench.representations.frames import Rgb

if TYPE_CHECKING:  # it imports torch
    from actbench.nn.network import VideoClassifier


@dataclass(frozen=True)
class FinetuneParameters(Recipe):
    backbone: AnyBackbone = "resnet18.a1_in1k"
    revision: Revision = ""
    input: InputKind = "rgb"
    input_px: int = setting(0, "The side of the input. 0 is the model's own", 0, 512)
    frames: Frames = 0
    stride: Stride = "auto"
    epochs: Epochs = 10
    batch: Batch = 16
    test_samples: TestSamples = 3
    learning_rate: float = setting(
        0.0, "The highest rate. 0 is the usual one for the backbone", 0, 10
    )
    head_rate: float = setting(0.0, "Multiplies the head's rate. 0 is the usual factor", 0, 1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.input_px < MIN_INPUT_PX:
            raise InputError(f"input_px must be 0, or at least {MIN_INPUT_PX}")
        if self.hidden_dropout != Recipe.hidden_dropout:
            raise InputError("hidden_dropout is for the two-stream methods alone")
        if self.freeze_body:
            raise InputError("freeze_body is for the two-stream methods alone. Use probe")

    @cached_property
    def spec(self) -> BackboneSpec:
        """The backbone without `weights`, a file that a saved model no longer needs."""
        return resolve(self.backbone, pretrained=self.pretrained, revision=self.revision)

    @cached_property
    def weights_path(self) -> str:
        """It is found by `check`, and goes along to workers that are in another folder."""
        return absolute(self.weights)

    @property
    def key_overrides(self) -> dict[str, Any]:
        if self.stride == "auto" and self.spec.has_scaled_stride:  # auto alone is its family's
            return self.spec.key_values | {"scaled_stride": self.spec.sampling.stride}
        return self.spec.key_values

    @property
    def encoding(self) -> Encoding | None:
        return None if self.input == "rgb" else get_encoding(self.input)

    def make_model(self, class_count: int, device: str, with_weights: bool) -> "VideoClassifier":
        from actbench.nn.network import EncoderClassifier

        spec = replace(self.spec, weights=self.weights_path)
        if not with_weights:
            spec = replace(spec, pretrained=False, weights="")
        # The recipe goes to the loader's workers, which have no use for a user's module.
        values = {field.name: getattr(self, field.name) for field in fields(Recipe)}
        recipe = replace(Recipe(**values), backbone=str(self.backbone))
        frames = spec.frame_count(self.frames)
        channels = 2 if self.encoding else 3
        return EncoderClassifier(spec, recipe, frames, channels, class_count, device)


@register
class Finetune(TrainedNetwork[FinetuneParameters]):
    name = "finetune"
    summary = "Trains any image or video backbone, or your own module, on RGB or flow"
    parameter_class = FinetuneParameters

    @classmethod
    def inputs(cls, parameters: FinetuneParameters, flow: Representation) -> Inputs:
        if parameters.encoding is None:
            return {"rgb": Rgb()}
        return {"flow": Encoded(flow, parameters.encoding)}

    @classmethod
    def check(cls, parameters: FinetuneParameters, classes: Sequence[str]) -> None:
        parameters.make_model(len(classes), "cpu", with_weights=True)

    @classmethod
    def start(cls, parameters: FinetuneParameters) -> Start:
        spec = parameters.spec
        is_replaced = spec.library == "torchvision" and parameters.weights  # by unknown weights
        return replace(super().start(parameters), kinetics=spec.kinetics_labels and not is_replaced)

    def _make_model(self, class_count: int, device: str, with_weights: bool) -> "VideoClassifier":
        return self.parameters.make_model(class_count, device, with_weights)

    def _make_sampler(self) -> ViewSampler:
        parameters = self.parameters
        spec = parameters.spec
        stride = spec.sampling.stride if parameters.stride == "auto" else parameters.stride
        frames = spec.frame_count(parameters.frames)
        return ClipSampler(self.model.recipe, parameters.encoding, frames, stride)
