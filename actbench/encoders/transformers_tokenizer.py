"""Moved to actbench.encoders.transformers_models."""

from actbench.encoders.transformers_models import load_tokenizer

__all__ = ["load_tokenizer"]
