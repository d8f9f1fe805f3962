"""Whether a split leaks."""
