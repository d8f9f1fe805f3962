"""Moved to actbench.nn.trainer."""

from actbench.nn.trainer import Checkpoints

__all__ = ["Checkpoints"]
