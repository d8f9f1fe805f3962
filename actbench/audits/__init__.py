"""Checks of a split: shared sources, near-duplicates and shortcuts."""
