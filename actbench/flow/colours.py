"""Moved to actbench.flow.encodings."""

from actbench.flow.encodings import colour_wheel

__all__ = ["colour_wheel"]
