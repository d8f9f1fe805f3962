"""Moved to actbench.encoders.spec."""

from actbench.encoders.spec import cleaning_of

__all__ = ["cleaning_of"]
