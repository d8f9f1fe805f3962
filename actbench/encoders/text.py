"""A backbone's text tower, and the logits between videos and texts."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch.nn.functional import normalize

from actbench._utils.arrays import Array, Floats
from actbench._utils.torch_utils import to_device
from actbench.encoders.base import seeded
from actbench.encoders.build import build_encoder
from actbench.encoders.spec import BackboneSpec

_TEXTS_PER_BATCH = 64


class TextTower:
    """Embeds each text once, in float32, and scores videos against texts."""

    def __init__(self, spec: BackboneSpec, device: str) -> None:
        with seeded(0):
            self._encoder = build_encoder(spec, spec.input_px).to(device)
        self._device = device
        self._known: dict[str, Floats] = {}

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> Floats:
        """Return the features of some texts, as (texts, features)."""
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        for start in range(0, len(new), _TEXTS_PER_BATCH):
            batch = new[start : start + _TEXTS_PER_BATCH]
            features = self._encoder.encode_text(batch).float().cpu().numpy()
            self._known.update(zip(batch, features, strict=True))
        return np.stack([self._known[text] for text in texts])

    @torch.no_grad()
    def logits(self, embeddings: Array, texts: Array) -> Floats:
        """Return one video's logit for each class. No class's logit depends on the others.

        Args:
            embeddings: The video's cached embeddings, an item for each view.
            texts: The features (classes, prompts, features). A class's prompts are averaged.
        """
        embedded = to_device(torch.from_numpy(embeddings), self._device)
        prompts = to_device(torch.from_numpy(texts), self._device)
        if embedded.ndim == 2:
            embedded = embedded.mean(dim=0)[None, None]
        adapted = self._encoder.adapt_text(prompts.flatten(0, 1), embedded)
        adapted = adapted.unflatten(1, texts.shape[:2])
        videos = embedded[:, :1]
        if self._encoder.compares_by_cosine:
            classes = normalize(adapted, dim=-1).mean(dim=2)
            similarities = torch.cosine_similarity(classes, videos, dim=-1)
        else:
            similarities = (adapted.mean(dim=2) * videos).sum(dim=-1)
        return np.asarray((self._encoder.logit_scale() * similarities.mean(dim=0)).cpu().numpy())


@lru_cache(maxsize=1)
def text_tower(spec: BackboneSpec, device: str) -> TextTower:
    """Return a backbone's text tower, which is loaded once."""
    return TextTower(spec, device)
