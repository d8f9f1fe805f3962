"""Neural networks: their recipes, backbones, sampling, loader and trainer.

Only recipe.py and sampling.py can be imported without torch.
"""
