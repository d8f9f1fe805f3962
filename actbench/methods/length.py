"""Moved to actbench.methods.controls."""

from actbench.methods.controls import Length

__all__ = ["Length"]
