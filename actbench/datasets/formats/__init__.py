"""Readers of the files that list and label videos, one for each format."""
