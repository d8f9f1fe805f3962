"""Significance tests, as functions of tables."""
