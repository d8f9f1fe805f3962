"""Moved to `actbench.datasets.download.sources`."""

from actbench.datasets.download.sources import Unpacked as Unpacked
