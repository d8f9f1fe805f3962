"""Improved trajectories with the multi-view super vector of Cai et al. (2014)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from actbench._utils.arrays import Array
from actbench.features.descriptors import get_descriptor
from actbench.features.mvsv import MvsvCodebook, fit_mvsv
from actbench.methods.base import register
from actbench.methods.handcrafted import IdtFisherParameters
from actbench.methods.local_features import LocalFeatures
from actbench.nn.recipe import Recipes
from actbench.representations.descriptors import Columns, columns_of

_RECIPES: Recipes = {
    "small": {"words": 64},
    "paper": {"words": 256, "samples": 256_000},
    "tiny": {"words": 4, "samples": 3000},
}


def _pairs() -> list[tuple[slice, slice]]:
    """Return the columns of each two of HOG, HOF and MBH."""
    _, *histograms = columns_of(get_descriptor("idt").channels)
    return list(combinations(histograms, 2))


@register
class IdtMvsv(LocalFeatures):
    name = "idt-mvsv"
    summary = "Improved dense trajectories, multi-view super vectors"
    parameter_class = IdtFisherParameters
    recipes = _RECIPES
    kind = "idt"
    codebook_class = MvsvCodebook

    def _columns(self) -> Sequence[Columns]:
        return [np.r_[first, second] for first, second in _pairs()]

    def _fit_codebook(self, number: int, samples: Array) -> MvsvCodebook:
        first, _ = _pairs()[number]
        x, y = np.hsplit(samples, [first.stop - first.start])
        return fit_mvsv(x, y, self.parameters.words, self.context.seed)
