"""Numerical functions of arrays, with no knowledge of datasets or caches."""
