"""Moved to `actbench.datasets.download.archives`."""

from actbench.datasets.download.archives import check_unpacker as check_unpacker
