"""Checks of a split, of a trained model and of this machine."""
