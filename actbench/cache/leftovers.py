"""Moved to `actbench.cache.staleness`."""

from actbench.cache.staleness import discarding_new_vectors as discarding_new_vectors
