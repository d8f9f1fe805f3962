"""Which videos a dataset has, and how it is split."""
