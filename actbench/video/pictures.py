"""Moved to actbench.video.transforms."""

from actbench.video.transforms import shrink, to_grey

__all__ = ["shrink", "to_grey"]
