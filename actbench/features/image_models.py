"""Image models from timm: building one by name, and the embeddings that a frozen one gives."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import nn

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.torch_devices import autocast, choose_precision, to_device
from actbench.errors import ActbenchError, InputError, lookup

# Held for all work on the device, from loading the model to copying the result back. MPS aborts
# the process when two threads use it (pytorch/pytorch#197805), and a CPU pass uses every core.
_device_lock = threading.Lock()


def create_model(name: str, *, pretrained: bool, weights: str, input_px: int, **kwargs: Any) -> Any:
    """Return the timm model of that name, with the weights in the file `weights` if one is given.

    Only timm's own architectures are built, and a file gives only tensors, so neither runs
    anyone's code. `kwargs` go to `timm.create_model`.
    """
    architecture = name.partition(".")[0]
    lookup(dict.fromkeys(timm.list_models()), architecture, "timm backbone")
    if weights:
        kwargs["pretrained_cfg_overlay"] = {
            "file": str(Path(weights).expanduser()),
            "custom_load": False,
        }
    try:
        config = timm.get_pretrained_cfg(name)
        if config and config.fixed_input_size:
            kwargs["img_size"] = input_px
        return timm.create_model(name, pretrained=pretrained or bool(weights), **kwargs)
    except Exception as error:  # the hub's client and the file readers raise many kinds
        if weights:
            raise InputError(
                f"{weights} is not the weights of {name}, in safetensors or as plain torch"
                f" tensors ({type(error).__name__})."
            ) from error
        raise ActbenchError(
            f"Cannot load the backbone {name}: {error}\nPretrained weights come from"
            " huggingface.co on first use. Offline, give a file with --set weights=FILE."
        ) from error


def check_input_size(model: nn.Module, name: str, *, channels: int, input_px: int) -> None:
    """Raise if the model cannot take an image of that size. It is left in evaluation mode."""
    model.eval()
    try:
        with torch.no_grad():
            model(torch.zeros(1, channels, input_px, input_px))
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"The backbone {name} does not take input_px={input_px}: {error}"
        ) from error


@dataclass(frozen=True)
class ImageEncoder:
    """A frozen timm model without its classifier. Any number of threads may use it."""

    backbone: str
    pretrained: bool
    weights: str
    weights_sha256: str  # so that a file that has changed is read again
    input_px: int
    device: str

    def load(self) -> None:
        """Load the model now, so that a wrong name or file is reported before any decoding."""
        with _device_lock:
            _frozen_model(self)

    def embed(self, images: Bytes) -> Floats:
        """Return the embeddings (n, features) of RGB images (n, input_px, input_px, 3)."""
        with _device_lock:
            return self._forward(images)  # its tensors are also freed under the lock

    @torch.no_grad()
    def _forward(self, images: Bytes) -> Floats:
        model = _frozen_model(self)
        config = model.pretrained_cfg
        normalised = ((images / 255 - config["mean"]) / config["std"]).astype(np.float32)
        batch = torch.from_numpy(normalised).permute(0, 3, 1, 2).contiguous()
        with autocast(choose_precision("auto", self.device), self.device):
            embeddings = model(to_device(batch, self.device))
        return np.asarray(embeddings.float().cpu().numpy())


@lru_cache(maxsize=1)
def _frozen_model(encoder: ImageEncoder) -> Any:
    torch.manual_seed(0)  # a model that is not pretrained must be the same in every process
    model = create_model(
        encoder.backbone,
        pretrained=encoder.pretrained,
        weights=encoder.weights,
        input_px=encoder.input_px,
        num_classes=0,
    )
    check_input_size(model, encoder.backbone, channels=3, input_px=encoder.input_px)
    return model.to(encoder.device)
