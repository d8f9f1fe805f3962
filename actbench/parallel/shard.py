"""Moved to actbench.parallel.cluster."""

from actbench.parallel.cluster import Shard

__all__ = ["Shard"]
