"""Matches videos to the names of the classes, with a model that embeds both."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array, softmax
from actbench._utils.records import digest
from actbench.encoders.spec import AnyBackbone, BackboneSpec, cleaning_of
from actbench.errors import InputError, abbreviate, option
from actbench.methods.base import Clip, TrainingSet, register
from actbench.methods.frozen import FrozenMethod, FrozenParameters
from actbench.parallel.devices import network_device
from actbench.readers.prompts import as_words, fill, read_class_texts, read_templates, unnamed
from actbench.representations.base import Representation

if TYPE_CHECKING:  # it imports torch
    from actbench.encoders.frozen import TextTower

_VIDEO_TEMPLATE = "{}"  # X-CLIP was trained on bare names
_IMAGE_TEMPLATE = "a photo of a person doing {}."
_FROM_CLASS_NAMES = ("words", "verbatim")
_TABLE_REMEDY = "set class_names to a CSV file with the columns class and text"


@dataclass(frozen=True)
class ZeroShotParameters(FrozenParameters):
    backbone: AnyBackbone = "microsoft/xclip-base-patch32"
    prompts: Annotated[
        str,
        Field(
            min_length=1,
            description="Texts with {} for the class, between bars, or a file with one a line",
        ),
    ] = "auto"
    class_names: Annotated[
        str, Field(min_length=1, description="words, verbatim, or a CSV file with class and text")
    ] = "words"

    @cached_property
    def templates(self) -> list[str]:
        if self.prompts == "auto":
            return [_VIDEO_TEMPLATE if self.spec.is_video else _IMAGE_TEMPLATE]
        return read_templates(self.prompts)

    @cached_property
    def _class_texts(self) -> dict[str, str]:
        if self.class_names in _FROM_CLASS_NAMES:
            return {}
        return read_class_texts(self.class_names)

    def names(self, classes: Sequence[str]) -> list[str]:
        """Return what takes the place of {} for each class."""
        if self.class_names == "words":
            return [as_words(name) for name in classes]
        if self.class_names == "verbatim":
            return list(classes)
        if lacking := [name for name in classes if name not in self._class_texts]:
            raise InputError(f"{self.class_names} has no text for the class {abbreviate(lacking)}.")
        return [self._class_texts[name] for name in classes]

    @property
    def key_overrides(self) -> dict[str, Any]:
        texts: list[Any] = [self.templates, self._class_texts]
        if cleaning := cleaning_of(self.spec):
            texts.append(cleaning)
        return super().key_overrides | {"texts": digest(texts)[:16]}


def _as_read(spec: BackboneSpec, text: str) -> Hashable:
    """Return what a model gets of a text. A tokenizer may drop case, marks or unknown letters."""
    if spec.library != "transformers":
        return text
    from actbench.encoders.transformers_models import load_tokenizer

    return load_tokenizer(spec).ids(text)


@register
class ZeroShot(FrozenMethod[ZeroShotParameters]):
    name = "zero-shot"
    version = 1
    summary = "Matches videos to class names with no training, by default with X-CLIP"
    parameter_class = ZeroShotParameters
    needs_training = False

    @classmethod
    def inputs(
        cls, parameters: ZeroShotParameters, flow: Representation
    ) -> dict[str, Representation]:
        if not parameters.spec.has_text:
            raise InputError(
                f"zero-shot needs a model with a text tower, and {parameters.backbone} has none."
                " Give one such as microsoft/xclip-base-patch32."
            )
        return super().inputs(parameters, flow)

    @classmethod
    def check(cls, parameters: ZeroShotParameters, classes: Sequence[str]) -> None:
        if not parameters.spec.has_text:
            return  # `inputs` says so
        has_table = parameters.class_names not in _FROM_CLASS_NAMES
        if not has_table and (numbers := unnamed(classes)):
            raise InputError(
                "zero-shot reads the classes' names, and there are no names for"
                f" {abbreviate(numbers)}."
                f" Name them with {option('classes')} of `prepare`, or {_TABLE_REMEDY}."
            )
        names = dict(zip(classes, parameters.names(classes), strict=True))
        by_texts = defaultdict(list)
        for class_name, name in names.items():
            texts = (fill(template, name) for template in parameters.templates)
            by_texts[tuple(_as_read(parameters.spec, text) for text in texts)].append(class_name)
        for alike in by_texts.values():
            if len(alike) > 1:
                listed = abbreviate(f"{class_name} ({names[class_name]!r})" for class_name in alike)
                raise InputError(
                    f"{parameters.backbone} reads the same text for the classes {listed}, so it"
                    f" cannot tell them apart. To give each its own, {_TABLE_REMEDY}."
                )

    @cached_property
    def _tower(self) -> "TextTower":
        from actbench.encoders.frozen import text_tower

        self.fit_info.device = network_device(self.context.device, self.context.reporter)
        return text_tower(self.parameters.spec, self.fit_info.device)

    def fit(self, training: TrainingSet) -> None:
        """Embed the classes' texts. No training video is read, and there need be none."""
        names = self.parameters.names(training.classes)
        templates = self.parameters.templates
        texts = [fill(template, name) for name in names for template in templates]
        self._texts = self._tower.embed(texts).reshape(len(names), len(templates), -1)

    def logits(self, clips: Sequence[Clip]) -> Array:
        """Return (clips, classes). A class's column does not depend on the other classes."""
        return np.stack(
            [self._tower.logits(clip.read("embeddings"), self._texts) for clip in clips]
        )

    def predict(self, clips: Sequence[Clip]) -> Array:
        return softmax(self.logits(clips).astype(np.float64))

    def state(self) -> dict[str, Array]:
        return {"texts": self._texts}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._texts = state["texts"]
