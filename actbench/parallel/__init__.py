"""Sharing work among processes and machines."""
