"""Moved to `actbench._utils.files`."""

from actbench._utils.files import shipped_files as shipped_files
