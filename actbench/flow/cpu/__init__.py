"""TV-L1 in numba."""
