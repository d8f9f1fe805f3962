"""Moved to actbench.encoders.frozen."""

from actbench.encoders.frozen import TextTower, text_tower

__all__ = ["TextTower", "text_tower"]
