"""Helpers that know nothing of videos, methods or runs."""
