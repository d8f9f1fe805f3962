"""Saved runs as leaderboards, comparisons and a gate for CI. Nothing here imports torch."""
