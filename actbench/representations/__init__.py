"""Definitions of the arrays that are computed from one video."""
