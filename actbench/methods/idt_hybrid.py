"""Improved trajectories with the hybrid encoding of Peng et al. (2016)."""

from collections.abc import Sequence

from actbench._utils.arrays import Array
from actbench.features.codebooks import fit_codebook
from actbench.features.hybrid import HybridCodebook
from actbench.methods.base import register
from actbench.methods.handcrafted import IdtFisherParameters
from actbench.methods.local_features import LocalFeatures
from actbench.nn.recipe import Recipes
from actbench.representations.descriptors import Columns

_RECIPES: Recipes = {
    "small": {"words": 128},
    "paper": {"words": 512, "samples": 256_000},
    "tiny": {"words": 8, "samples": 3000},
}


@register
class IdtHybrid(LocalFeatures):
    name = "idt-hybrid"
    summary = "Improved dense trajectories, Fisher vectors and super-vector codes"
    parameter_class = IdtFisherParameters
    recipes = _RECIPES
    kind = "idt"
    codebook_class = HybridCodebook

    def _columns(self) -> Sequence[Columns]:
        """Return those of HOG, HOF, MBH in x and MBH in y."""
        _, hog, hof, mbh = super()._columns()
        assert isinstance(mbh, slice)
        middle = (mbh.start + mbh.stop) // 2
        return [hog, hof, slice(mbh.start, middle), slice(middle, mbh.stop)]

    def _fit_codebook(self, number: int, samples: Array) -> HybridCodebook:
        words = self.parameters.words
        mixture = fit_codebook(samples, samples.shape[1] // 2, "fv", words, self.context.seed)
        return HybridCodebook(**mixture.arrays())
