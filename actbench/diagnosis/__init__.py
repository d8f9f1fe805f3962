"""Scoring a trained run again on altered clips, to see what it relies on."""
