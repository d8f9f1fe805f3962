"""Moved to actbench.encoders.spec."""

from actbench.encoders.spec import TORCHVISION_MODELS, AnyBackbone

__all__ = ["TORCHVISION_MODELS", "AnyBackbone"]
