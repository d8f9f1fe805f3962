"""Protocols, which turn a dataset into evaluation splits: the base class, and one file each."""
