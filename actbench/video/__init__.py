"""Decoding, in worker processes."""
