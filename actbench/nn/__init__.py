"""Neural networks: their recipes, backbones, sampling and trainer."""
