"""Leaderboards, built from saved runs alone."""
