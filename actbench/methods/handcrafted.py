"""Local descriptors, an encoder and an SVM: the handcrafted rows of the MOS paper's tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError, check_ranges
from actbench.features.classifiers import check_enough
from actbench.features.codebooks import Codebook, Encoder, fit_codebook
from actbench.features.descriptors import get_descriptor
from actbench.methods.base import Clip, Method, TrainingSet
from actbench.methods.registry import register
from actbench.representations.base import Representation
from actbench.representations.descriptors import Descriptors, Encoding, Sample, columns_of

# Each module of features/descriptors, and whether it reads flow.
_DESCRIPTORS = {
    "hog": ("Histograms of gradients", False),
    "hof": ("Histograms of flow", True),
    "hog-hof": ("HOG and HOF", True),
    "mbh": ("Motion boundary histograms", True),
    "gbh": ("Gradient boundary histograms", False),
    "hog3d": ("Histograms of space-time gradients", False),
    "ofcm": ("Flow co-occurrence matrices", True),
    "hofm": ("Histograms of flow's angle and speed", True),
    "dt": ("Dense trajectories", True),
    "idt": ("Improved dense trajectories", True),
}
_ENCODERS: dict[Encoder, str] = {"bow": "bag of words", "fv": "Fisher vectors"}
_RANGES = {
    "words": (1, 16_000),
    "samples": (100, 1_000_000),
    "videos": (1, 10**6),
    "c": (1e-6, 1e6),
}
MAX_TRAINING_VIDEOS = 30_000  # the kernel has a number for each two


@dataclass(frozen=True)
class BowParameters:
    words: int = 4000
    samples: int = 120_000  # descriptors to fit the codebooks on
    videos: int = 250  # training videos to draw them from
    c: float = 32.5

    def __post_init__(self) -> None:
        check_ranges(self, _RANGES)


@dataclass(frozen=True)
class FisherParameters(BowParameters):
    words: int = 128  # Gaussians
    samples: int = 150_000
    c: float = 100

    def __post_init__(self) -> None:
        check_ranges(self, _RANGES | {"words": (1, 1024)})


@dataclass(frozen=True)
class TrajectoryFisherParameters(FisherParameters):
    words: int = 256


class Handcrafted(Method[BowParameters]):
    version = 1
    kind: ClassVar[str]
    encoder: ClassVar[Encoder]

    @classmethod
    def inputs(cls, parameters: BowParameters, flow: Representation) -> dict[str, Representation]:
        return {"descriptors": Descriptors(cls.kind, flow if _DESCRIPTORS[cls.kind][1] else None)}

    def _descriptors(self) -> Descriptors:
        descriptors = self.context.inputs["descriptors"]
        assert isinstance(descriptors, Descriptors)
        return descriptors

    def _fit_codebooks(self, clips: Sequence[Clip]) -> list[Codebook]:
        p, descriptors, seed = self.parameters, self._descriptors(), self.context.seed
        random, count = np.random.default_rng(seed), min(p.videos, len(clips))
        chosen = [clips[i] for i in random.choice(len(clips), count, replace=False)]
        # Over the even share, as some videos have few, and round, so that both encoders share it.
        each = 2 ** math.ceil(math.log2(max(1.5 * p.samples / count, 1)))
        found = self.context.derive(Sample(descriptors, each), chosen)
        samples = np.concatenate([sample.reshape(-1, descriptors.width) for sample in found])
        if not len(samples):
            raise InputError(
                f"{self.name} finds no descriptor, as too little moves in these videos."
            )
        samples = samples[random.permutation(len(samples))[: p.samples]]
        channels, codebooks = get_descriptor(self.kind).channels, []
        with self.context.reporter.bar("codebooks", len(channels)) as advance:
            for channel, columns in zip(channels, columns_of(channels), strict=True):
                codebooks.append(
                    fit_codebook(samples[:, columns], channel.reduced, self.encoder, p.words, seed)
                )
                advance()
        return codebooks

    def _vectors(self, clips: Sequence[Clip]) -> Array:
        found = self.context.derive(Encoding.by(self._descriptors(), self._codebooks), clips)
        vectors = np.empty((len(clips), (first := next(found)).size), first.dtype)
        vectors[0] = first
        for row, vector in zip(vectors[1:], found, strict=True):
            row[:] = vector
        return vectors

    def fit(self, training: TrainingSet) -> None:
        from actbench.features import svm

        check_enough(training.labels, self.name)
        if len(training.clips) > MAX_TRAINING_VIDEOS:
            raise InputError(f"{self.name} takes {MAX_TRAINING_VIDEOS:,} training videos at most.")
        self._codebooks = self._fit_codebooks(training.clips)
        vectors, linear = self._vectors(training.clips), self.encoder == "fv"
        gram = (svm.linear_kernel if linear else svm.intersection_kernel)(vectors, vectors)
        gram /= len(self._codebooks)
        duals, biases = svm.fit_svm(
            gram,
            training.labels,
            training.groups,
            training.class_count,
            self.parameters.c,
            self.context.seed,
        )
        duals /= len(self._codebooks)
        weights = (
            {"weights": svm.primal_weights(duals, vectors)}
            if linear
            else {"duals": duals, "vectors": vectors}
        )
        self._svm = {"biases": biases, **weights}

    def predict(self, clips: Sequence[Clip]) -> Array:
        from scipy.special import softmax

        from actbench.features.svm import intersection_kernel, linear_kernel

        vectors, learnt = self._vectors(clips), self._svm
        if self.encoder == "fv":
            margins = linear_kernel(vectors, learnt["weights"])
        else:
            margins = intersection_kernel(vectors, learnt["vectors"]) @ learnt["duals"].T
        return np.asarray(softmax(margins + learnt["biases"], axis=1))

    def state(self) -> dict[str, Array]:
        books = enumerate(self._codebooks)
        return self._svm | {f"{n}.{k}": v for n, book in books for k, v in book.arrays().items()}

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._svm = {name: array for name, array in state.items() if "." not in name}
        channels = range(len(get_descriptor(self.kind).channels))
        self._codebooks = [Codebook.of(state, f"{number}.") for number in channels]


def _register(kind: str, encoder: Encoder) -> None:
    fisher = TrajectoryFisherParameters if kind in ("dt", "idt") else FisherParameters
    attributes = {
        "__module__": __name__,
        "name": (name := f"{kind}-{encoder}"),
        "summary": f"{_DESCRIPTORS[kind][0]}, {_ENCODERS[encoder]}",
        "parameter_class": fisher if encoder == "fv" else BowParameters,
        "kind": kind,
        "encoder": encoder,
    }
    # Under its name in this module, where another process looks for it when it is unpickled.
    globals()[name] = register(type(name, (Handcrafted,), attributes))


for _kind in _DESCRIPTORS:
    for _encoder in _ENCODERS:
        _register(_kind, _encoder)
