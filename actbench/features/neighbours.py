"""Moved to actbench._utils.arrays."""

from actbench._utils.arrays import unit_length

__all__ = ["unit_length"]
