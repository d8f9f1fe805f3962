"""Optical flow and its encodings."""
