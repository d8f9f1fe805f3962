"""Whether a model uses motion."""
