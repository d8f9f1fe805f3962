"""Arrays computed from one video: their definitions, cache and builder."""
