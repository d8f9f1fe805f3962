"""Reads the config, the processor and the weights of a transformers model.

Only the library's own classes are built. A repository's code, and kernels from the hub, never run.
"""

import inspect
import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging

from actbench._utils.torch_utils import read_tensors
from actbench.encoders import hub
from actbench.encoders.spec import PERCEPTION_FAMILIES, BackboneSpec
from actbench.errors import ActbenchError, InputError

PIXEL_ARGUMENTS = ("pixel_values", "pixel_values_videos")


@contextmanager
def loading(name: str) -> Iterator[None]:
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


def read_config(name: str, folder: Path) -> Any:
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


def model_class(spec: BackboneSpec, config: Any) -> Any:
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
        n in inspect.signature(cls.forward).parameters for n in PIXEL_ARGUMENTS
    )
    embeds_texts = hasattr(cls, "get_text_features") or spec.family in PERCEPTION_FAMILIES
    if not takes_pixels or (spec.has_text and not embeds_texts):
        raise InputError(
            f"{spec.name} is a {config.model_type} model. A backbone must embed images or videos,"
            " and texts too if it has a text tower."
        )
    return cls


def read_processor(name: str, folder: Path) -> Any:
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


def read_model(spec: BackboneSpec, cls: Any, config: Any) -> tuple[Any, set[str]]:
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
