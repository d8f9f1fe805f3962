"""Turns texts into what a transformers model reads. It needs none of the model's weights."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import transformers

from actbench.encoders import hub
from actbench.encoders.cleaning import CLEANERS, cleaning_of
from actbench.encoders.spec import BackboneSpec
from actbench.encoders.transformers_files import loading, read_config
from actbench.errors import InputError

_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")


class Tokenizer:
    """A model's tokenizer, after the cleaning that its authors give a text."""

    def __init__(self, spec: BackboneSpec) -> None:
        self._spec = spec
        self._clean = CLEANERS[cleaning_of(spec)]
        with loading(spec.name):
            folder = hub.local_folder(spec.name, spec.revision, with_weights=False)
            self._limit = read_config(spec.name, folder).text_config.max_position_embeddings
            # Without its files, the library would give a tokenizer that knows no words.
            if not any((folder / name).is_file() for name in _FILES):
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
