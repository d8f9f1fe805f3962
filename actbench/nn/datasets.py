"""Moved to actbench.nn.loader."""

from actbench.nn.loader import TrainingViews

__all__ = ["TrainingViews"]
