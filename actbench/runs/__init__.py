"""Saved runs: their records, their store and their fusions."""
