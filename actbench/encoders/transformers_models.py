"""Image, video, image-text and video-text models from transformers."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from actbench._utils.arrays import Bytes
from actbench.encoders import hub
from actbench.encoders.base import Encoder
from actbench.encoders.spec import PERCEPTION_FAMILIES, BackboneSpec
from actbench.encoders.transformers_files import (
    PIXEL_ARGUMENTS,
    loading,
    model_class,
    read_config,
    read_model,
    read_processor,
)
from actbench.encoders.transformers_tokenizer import load_tokenizer
from actbench.errors import InputError, abbreviate

_OTHER_PARTS = ("text_model", "prompts_generator", "predictor")


def _sequence_major(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Return the same queries, keys and values, laid out in memory as attention reads them.

    Otherwise torch copies the weights for each token in bfloat16, which doubles SigLIP's time.
    """
    return (
        *(each.transpose(0, 1).contiguous().transpose(0, 1) for each in inputs[:3]),
        *inputs[3:],
    )


class TransformersEncoder(Encoder):
    """A transformers model, with its own processor."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self._spec = spec
        with loading(spec.name):
            folder = hub.local_folder(spec.name, spec.revision, with_weights=False)
            config = read_config(spec.name, folder)
            cls = model_class(spec, config)
            self._processor = read_processor(spec.name, folder)
            if config.model_type == "vit_mae":
                config.mask_ratio = 0.0  # or it would hide patches at random
            self.model, missing = read_model(spec, cls, config)
        if spec.is_classifier:
            self.model.classifier = nn.Identity()
        elif hasattr(getattr(self.model, "pooler", None), "dense"):
            self.model.pooler = None  # ViT's, which its checkpoints leave untrained
        for layer in self.model.modules():
            if isinstance(layer, nn.MultiheadAttention) and layer.batch_first:
                layer.register_forward_pre_hook(_sequence_major)
        if lacking := sorted(missing.intersection(self.model.state_dict())):
            raise InputError(
                f"The weights of {spec.weights or spec.name} lack {abbreviate(lacking)}."
            )

    def _processed(self, frames: Bytes) -> Any:
        options: dict[str, Any] = {"return_tensors": "pt"}
        images = list(torch.from_numpy(frames).permute(0, 3, 1, 2))
        if self.model.config.model_type != "timm_wrapper":
            options["input_data_format"] = "channels_first"
        if isinstance(self._processor, transformers.BaseVideoProcessor):
            return self._processor(torch.stack(images), do_sample_frames=False, **options)
        return self._processor(images, **options)

    def preprocess(self, frames: Bytes) -> Tensor:
        batch = self._processed(frames)
        pixels: Tensor = next(batch[name] for name in PIXEL_ARGUMENTS if name in batch)
        return pixels.reshape(len(frames), *pixels.shape[-3:])

    def forward(self, views: Tensor) -> Tensor:
        pixels = views if self._spec.is_video else views[:, 0]
        features: Tensor = self._features(pixels)
        return features.flatten(1)

    def _features(self, pixels: Tensor, **inputs: Tensor) -> Any:
        model = self.model
        if self._spec.is_classifier:
            return model(pixels, **inputs).logits
        if self._spec.has_text:
            tower = model.get_video_features if self._spec.is_video else model.get_image_features
            return tower(pixels, **inputs).pooler_output
        if model.config.model_type == "vjepa2":
            return model.get_vision_features(pixels).mean(dim=1)  # its predictor is not run
        output = model(pixels, **inputs)
        if output.get("pooler_output") is not None:
            return output.pooler_output
        tokens = output.last_hidden_state
        if tokens.ndim == 4:  # a feature map
            return tokens.mean(dim=(2, 3))
        has_class_token = hasattr(getattr(model, "embeddings", None), "cls_token")
        return tokens[:, 0] if has_class_token else tokens.mean(dim=1)

    def keep_only_vision(self) -> None:
        for name in _OTHER_PARTS:
            if hasattr(self.model, name):
                delattr(self.model, name)

    def _tokens(self, texts: Sequence[str]) -> Any:
        return load_tokenizer(self._spec).batch(texts).to(self.model.device)

    def encode_text(self, texts: Sequence[str]) -> Tensor:
        features: Tensor = self.model.get_text_features(**self._tokens(texts)).pooler_output
        return features

    def logit_scale(self) -> float:
        if not hasattr(self.model, "logit_scale"):
            return super().logit_scale()
        return float(self.model.logit_scale.exp())


class XClipEncoder(TransformersEncoder):
    """X-CLIP (Ni et al., 2022), whose prompt generator adapts each text to the video's patches."""

    def embed(self, views: Tensor) -> Tensor:
        """Return each view's features, and under them its patches' means over time."""
        model = self.model
        output = model.get_video_features(views)
        patches = model.prompts_visual_layernorm(output.last_hidden_state[:, 1:])
        patches = patches.unflatten(0, views.shape[:2]).mean(dim=1)
        context = patches @ model.prompts_visual_projection
        return torch.cat([output.pooler_output[:, None], context], dim=1)

    def adapt_text(self, texts: Tensor, embedded: Tensor) -> Tensor:
        for_each_view = super().adapt_text(texts, embedded)
        change: Tensor = self.model.prompts_generator(for_each_view, embedded[:, 1:])
        return for_each_view + change


class NaFlexEncoder(TransformersEncoder):
    """SigLIP 2's NaFlex, which keeps a frame's shape and takes it as a sequence of patches."""

    def preprocess(self, frames: Bytes) -> Tensor:
        """Return the processor's patches put back together, without its padding."""
        batch = self._processed(frames)
        rows, columns = batch["spatial_shapes"][0].tolist()
        side = self._processor.patch_size
        patches: Tensor = batch["pixel_values"][:, : rows * columns]
        grid = patches.reshape(-1, rows, columns, side, side, 3)
        return grid.permute(0, 5, 1, 3, 2, 4).reshape(-1, 3, rows * side, columns * side)

    def _features(self, pixels: Tensor, **inputs: Tensor) -> Any:
        side = self._processor.patch_size
        count, channels, height, width = pixels.shape
        rows, columns = height // side, width // side
        grid = pixels.reshape(count, channels, rows, side, columns, side)
        patches = grid.permute(0, 2, 4, 3, 5, 1).reshape(count, rows * columns, -1)
        return super()._features(
            patches,
            pixel_attention_mask=patches.new_ones(patches.shape[:2], dtype=torch.int32),
            spatial_shapes=torch.tensor([[rows, columns]] * count, device=pixels.device),
        )


class PerceptionEncoder(TransformersEncoder):
    """Perception Encoder's towers for video and text, which only its `forward` runs, together."""

    compares_by_cosine = False

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__(spec)
        self.model = getattr(self.model, "video_model", self.model)  # without those for audio

    def _features(self, pixels: Tensor, **inputs: Tensor) -> Any:
        return self.model.video_head(self.model.video_encoder(pixels.contiguous()).pooler_output)

    def encode_text(self, texts: Sequence[str]) -> Tensor:
        output = self.model.text_model(**self._tokens(texts), output_hidden_states=True)
        features: Tensor = self.model.text_video_head(output.hidden_states[-1][:, 0])
        return features

    def logit_scale(self) -> float:
        return float(self.model.text_video_logit_scale)


ENCODERS: dict[str, type[TransformersEncoder]] = {
    "siglip2": NaFlexEncoder,  # SigLIP 2 at a fixed size has the type siglip
    "siglip2_vision_model": NaFlexEncoder,
    "xclip": XClipEncoder,
    **dict.fromkeys(PERCEPTION_FAMILIES, PerceptionEncoder),
}
