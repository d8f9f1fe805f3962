"""Data from other tools, and for them."""
