"""Image, video, image-text and video-text models from transformers, and their tokenizers.

Only the library's own classes are built. A repository's code, and kernels from the hub, never run.
"""

import inspect
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.utils import logging

from actbench._utils.arrays import Bytes
from actbench._utils.torch_utils import read_tensors
from actbench.encoders import hub
from actbench.encoders.base import Encoder, as_tokens
from actbench.encoders.spec import CLEANERS, PERCEPTION_FAMILIES, BackboneSpec, text_cleaner_name
from actbench.errors import ActbenchError, InputError, abbreviate

_PIXEL_ARGUMENTS = ("pixel_values", "pixel_values_videos")

_OTHER_PARTS = ("text_model", "prompts_generator", "predictor")

_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")


class TransformersEncoder(Encoder):
    """A transformers model, with its own processor."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self._spec = spec
        with _loading(spec.name):
            folder = hub.local_folder(spec.name, spec.revision, with_weights=False)
            config = _read_config(spec.name, folder)
            cls = _model_class(spec, config)
            self._processor = _read_processor(spec.name, folder)
            if config.model_type == "vit_mae":
                config.mask_ratio = 0.0  # or it would hide patches at random
            self.model, missing = _read_model(spec, cls, config)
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
        pixels: Tensor = next(batch[name] for name in _PIXEL_ARGUMENTS if name in batch)
        return pixels.reshape(len(frames), *pixels.shape[-3:])

    def _inputs(self, views: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the pixels as the model takes them, and its other arguments."""
        return views if self._spec.is_video else views[:, 0], {}

    def forward(self, views: Tensor) -> Tensor:
        pixels, inputs = self._inputs(views)
        features: Tensor = self._features(pixels, **inputs)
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

    def _last_hidden_state(self, pixels: Tensor, **inputs: Tensor) -> Any:
        model = self.model
        if self._spec.has_text:
            tower = model.get_video_features if self._spec.is_video else model.get_image_features
            return tower(pixels, **inputs).last_hidden_state
        body = getattr(model.base_model, "vision_model", model.base_model)
        if model.config.model_type == "vjepa2":
            return body.get_vision_features(pixels)
        return body(pixels, **inputs).last_hidden_state

    def tokens(self, views: Tensor) -> Tensor:
        pixels, inputs = self._inputs(views)
        tokens = as_tokens(self._last_hidden_state(pixels, **inputs))
        return tokens.reshape(len(views), -1, tokens.shape[-1])  # X-CLIP's come frame by frame

    def parameter_count(self) -> int:
        parts = (getattr(self.model, name, nn.Module()) for name in _OTHER_PARTS)
        return super().parameter_count() - sum(p.numel() for m in parts for p in m.parameters())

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

    def _inputs(self, views: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        pixels = views[:, 0]
        side = self._processor.patch_size
        count, channels, height, width = pixels.shape
        rows, columns = height // side, width // side
        grid = pixels.reshape(count, channels, rows, side, columns, side)
        patches = grid.permute(0, 2, 4, 3, 5, 1).reshape(count, rows * columns, -1)
        return patches, {
            "pixel_attention_mask": patches.new_ones(patches.shape[:2], dtype=torch.int32),
            "spatial_shapes": torch.tensor([[rows, columns]] * count, device=pixels.device),
        }


class PerceptionEncoder(TransformersEncoder):
    """Perception Encoder's towers for video and text, which only its `forward` runs, together."""

    compares_by_cosine = False

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__(spec)
        self.model = getattr(self.model, "video_model", self.model)  # without those for audio

    def _features(self, pixels: Tensor, **inputs: Tensor) -> Any:
        return self.model.video_head(self.model.video_encoder(pixels.contiguous()).pooler_output)

    def _last_hidden_state(self, pixels: Tensor, **inputs: Tensor) -> Any:
        return self.model.video_encoder(pixels.contiguous()).last_hidden_state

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


class Tokenizer:
    """A model's tokenizer, after the cleaning that its authors give a text. It needs no weights."""

    def __init__(self, spec: BackboneSpec) -> None:
        self._spec = spec
        self._clean = CLEANERS[text_cleaner_name(spec)]
        with _loading(spec.name):
            folder = hub.local_folder(spec.name, spec.revision, with_weights=False)
            self._limit = _read_config(spec.name, folder).text_config.max_position_embeddings
            # Without its files, the library would give a tokenizer that knows no words.
            if not any((folder / name).is_file() for name in _TOKENIZER_FILES):
                raise InputError(f"{spec.name} has no tokenizer. Save it beside the model.")
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )

    def ids(self, text: str) -> tuple[int, ...]:
        """Return a text's tokens, or raise if the model cannot read them all."""
        ids = tuple(self._tokenizer(self._clean(text))["input_ids"])
        if len(ids) > self._limit:
            raise InputError(
                f"{self._spec.name} reads {self._limit} tokens, and {text!r} has more."
            )
        return ids

    def batch(self, texts: Sequence[str]) -> Any:
        """Return the arguments of the text tower."""
        padding: dict[str, Any] = {"padding": True}
        if self._spec.family.startswith("siglip"):  # it reads the last position, as in its training
            padding = {"padding": "max_length", "max_length": self._limit}
        return self._tokenizer(list(map(self._clean, texts)), return_tensors="pt", **padding)


@lru_cache(maxsize=1)
def load_tokenizer(spec: BackboneSpec) -> Tokenizer:
    """Return a backbone's tokenizer, which is loaded once."""
    return Tokenizer(spec)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence the library's reports, whose findings are checked here, and explain its errors."""
    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with redirect_stdout(io.StringIO()):  # Perception Encoder prints about its docstrings
            yield
    except ActbenchError:
        raise
    except Exception as error:  # it raises many kinds
        cause = " ".join(str(error).split())
        raise InputError(f"Cannot load {name}: {type(error).__name__}: {cause:.300}") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _read_config(name: str, folder: Path) -> Any:
    settings, _ = transformers.PreTrainedConfig.get_config_dict(folder)
    family = settings.get("model_type")
    if family not in transformers.CONFIG_MAPPING:
        if "auto_map" in settings:
            raise InputError(
                f"{name} needs code from its repository, which actbench never runs. If you trust"
                " it, load it in a file of your own, and give that as FILE.py:NAME."
            )
        raise InputError(
            f"transformers {transformers.__version__} does not know the model type of {name},"
            f" {family!r}. A later release may."
        )
    if "quantization_config" in settings:
        raise InputError(f"{name} is quantised, which is not supported. Give the original model.")
    return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def _model_class(spec: BackboneSpec, config: Any) -> Any:
    """Return the class that was trained as a classifier, for its pooling, or else the bare one."""
    # The name in `architectures` need not be a class: Google's says ViViT for Vivit.
    mapping = transformers.MODEL_MAPPING
    if spec.is_classifier and spec.is_video:
        mapping = transformers.MODEL_FOR_VIDEO_CLASSIFICATION_MAPPING
    elif spec.is_classifier:
        mapping = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    cls = mapping.get(type(config), None)
    if isinstance(cls, tuple):
        cls = cls[0]
    takes_pixels = cls and any(
        n in inspect.signature(cls.forward).parameters for n in _PIXEL_ARGUMENTS
    )
    embeds_texts = hasattr(cls, "get_text_features") or spec.family in PERCEPTION_FAMILIES
    if not takes_pixels or (spec.has_text and not embeds_texts):
        raise InputError(
            f"{spec.name} is a {config.model_type} model. A backbone must embed images or videos,"
            " and texts too if it has a text tower."
        )
    return cls


def _read_processor(name: str, folder: Path) -> Any:
    if (folder / "video_preprocessor_config.json").is_file():
        return transformers.AutoVideoProcessor.from_pretrained(folder, trust_remote_code=False)
    try:
        return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except OSError as error:
        if "video_processor" in hub.read_settings(str(folder), "", "processor_config.json"):
            return transformers.AutoVideoProcessor.from_pretrained(folder, trust_remote_code=False)
        raise InputError(
            f"{name} has no preprocessor_config.json that can be read."
            " Save its processor beside it with `save_pretrained`."
        ) from error


def _read_model(spec: BackboneSpec, cls: Any, config: Any) -> tuple[Any, set[str]]:
    """Return the model, and the names of the weights that its files lack."""
    # A config may name an attention kernel on the hub. None is torch's own.
    options: dict[str, Any] = {"attn_implementation": None, "dtype": torch.float32}
    if not spec.pretrained and not spec.weights:
        return cls._from_config(config, **options), set()
    folder = None
    if spec.weights:
        options["state_dict"] = read_tensors(spec.weights)
    else:
        folder = hub.local_folder(spec.name, spec.revision, with_weights=True)
        if not hub.weight_files(folder):
            raise InputError(f"{spec.name} has no model.safetensors or pytorch_model.bin.")
    model, report = cls.from_pretrained(
        folder,
        config=config,
        weights_only=True,
        use_kernels=False,
        output_loading_info=True,
        **options,
    )
    return model, set(report["missing_keys"])


def _sequence_major(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Return the same queries, keys and values, laid out in memory as attention reads them.

    Otherwise torch copies the weights for each token in bfloat16, which doubles SigLIP's time.
    """
    return (
        *(tensor.transpose(0, 1).contiguous().transpose(0, 1) for tensor in inputs[:3]),
        *inputs[3:],
    )
