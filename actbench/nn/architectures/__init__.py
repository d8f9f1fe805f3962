"""The networks of single papers. They import torch, so they stand apart from their methods."""
