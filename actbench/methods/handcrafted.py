"""Local descriptors, an encoder and an SVM: the handcrafted rows of the MOS paper's tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from actbench._utils.arrays import Array
from actbench.errors import InputError
from actbench.features.classifiers import check_enough
from actbench.features.codebooks import Codebook, Encoder, fit_codebook
from actbench.features.descriptors import get_descriptor
from actbench.methods.base import Clip, Method, TrainingSet
from actbench.methods.registry import register
from actbench.representations.base import Representation
from actbench.representations.descriptors import Descriptors, Encoding, Sample, columns_of


class _Kind(NamedTuple):
    title: str
    uses_flow: bool


# One for each module of features/descriptors.
_DESCRIPTORS = {
    "hog": _Kind("Histograms of gradients", uses_flow=False),
    "hof": _Kind("Histograms of flow", uses_flow=True),
    "hog-hof": _Kind("HOG and HOF", uses_flow=True),
    "mbh": _Kind("Motion boundary histograms", uses_flow=True),
    "gbh": _Kind("Gradient boundary histograms", uses_flow=False),
    "hog3d": _Kind("Histograms of space-time gradients", uses_flow=False),
    "ofcm": _Kind("Flow co-occurrence matrices", uses_flow=True),
    "hofm": _Kind("Histograms of flow's angle and speed", uses_flow=True),
    "dt": _Kind("Dense trajectories", uses_flow=True),
    "idt": _Kind("Improved dense trajectories", uses_flow=True),
}
_ENCODERS: dict[Encoder, str] = {"bow": "bag of words", "fv": "Fisher vectors"}
MAX_TRAINING_VIDEOS = 30_000  # the kernel has a number for each two

_Gaussians = Annotated[int, Field(ge=1, le=1024, description="Gaussians in each mixture")]
_Samples = Annotated[
    int, Field(ge=100, le=1_000_000, description="Descriptors to fit the codebooks on")
]
_Penalty = Annotated[float, Field(ge=1e-6, le=1e6, description="The SVM's penalty for errors")]


@dataclass(frozen=True)
class BowParameters:
    words: Annotated[int, Field(ge=1, le=16_000, description="Words in each codebook")] = 4000
    samples: _Samples = 120_000
    videos: Annotated[
        int, Field(ge=1, le=10**6, description="Training videos to draw the samples from")
    ] = 250
    c: _Penalty = 32.5


@dataclass(frozen=True)
class FisherParameters(BowParameters):
    words: _Gaussians = 128
    samples: _Samples = 150_000
    c: _Penalty = 100


@dataclass(frozen=True)
class TrajectoryFisherParameters(FisherParameters):
    words: _Gaussians = 256


class Handcrafted(Method[BowParameters]):
    """An SVM on one kind of descriptor, encoded as a bag of words or as Fisher vectors."""

    version = 1
    kind: ClassVar[str]
    encoder: ClassVar[Encoder]

    @classmethod
    def inputs(cls, parameters: BowParameters, flow: Representation) -> dict[str, Representation]:
        uses_flow = _DESCRIPTORS[cls.kind].uses_flow
        return {"descriptors": Descriptors(cls.kind, flow if uses_flow else None)}

    def _descriptors(self) -> Descriptors:
        descriptors = self.context.inputs["descriptors"]
        assert isinstance(descriptors, Descriptors)
        return descriptors

    def _sample_descriptors(self, clips: Sequence[Clip]) -> Array:
        """Return descriptors (n, width), drawn at random from some of the clips."""
        descriptors = self._descriptors()
        rng = np.random.default_rng(self.context.seed)
        clip_count = min(self.parameters.videos, len(clips))
        chosen = [clips[index] for index in rng.choice(len(clips), clip_count, replace=False)]
        # Over the even share, as some videos have few, and round, so that both encoders share it.
        per_clip = 2 ** math.ceil(math.log2(max(1.5 * self.parameters.samples / clip_count, 1)))
        by_clip = self.context.derive(Sample(descriptors, per_clip), chosen)
        samples = np.concatenate([sample.reshape(-1, descriptors.width) for sample in by_clip])
        if not len(samples):
            raise InputError(
                f"{self.name} finds no descriptor, as too little moves in these videos."
            )
        return np.asarray(samples[rng.permutation(len(samples))[: self.parameters.samples]])

    def _fit_codebooks(self, clips: Sequence[Clip]) -> list[Codebook]:
        """Return a codebook for each channel of the descriptor."""
        samples = self._sample_descriptors(clips)
        channels = get_descriptor(self.kind).channels
        codebooks = []
        with self.context.reporter.bar("codebooks", len(channels)) as advance:
            for channel, columns in zip(channels, columns_of(channels), strict=True):
                codebook = fit_codebook(
                    samples[:, columns],
                    reduced=channel.reduced,
                    encoder=self.encoder,
                    words=self.parameters.words,
                    seed=self.context.seed,
                )
                codebooks.append(codebook)
                advance()
        return codebooks

    def _encode(self, clips: Sequence[Clip]) -> Array:
        """Return the clips' vectors, as float16 (clips, features)."""
        encoded = self.context.derive(Encoding.by(self._descriptors(), self._codebooks), clips)
        # Filled row by row, as stacking would hold these gigabytes twice.
        first = next(encoded)
        vectors = np.empty((len(clips), first.size), first.dtype)
        vectors[0] = first
        for row, vector in zip(vectors[1:], encoded, strict=True):
            row[:] = vector
        return vectors

    def fit(self, training: TrainingSet) -> None:
        from actbench.features import svm

        check_enough(training.labels, self.name)
        if len(training.clips) > MAX_TRAINING_VIDEOS:
            raise InputError(f"{self.name} takes {MAX_TRAINING_VIDEOS:,} training videos at most.")
        self._codebooks = self._fit_codebooks(training.clips)
        vectors = self._encode(training.clips)
        kernel = svm.linear_kernel if self.encoder == "fv" else svm.intersection_kernel
        gram = kernel(vectors, vectors)
        gram /= len(self._codebooks)
        duals, biases = svm.fit_svm(
            gram,
            training.labels,
            training.groups,
            class_count=training.class_count,
            c=self.parameters.c,
            seed=self.context.seed,
        )
        duals /= len(self._codebooks)
        if self.encoder == "fv":
            self._svm = {"biases": biases, "weights": svm.primal_weights(duals, vectors)}
        else:
            self._svm = {"biases": biases, "duals": duals, "vectors": vectors}

    def predict(self, clips: Sequence[Clip]) -> Array:
        from scipy.special import softmax

        from actbench.features.svm import intersection_kernel, linear_kernel

        vectors = self._encode(clips)
        if self.encoder == "fv":
            margins = linear_kernel(vectors, self._svm["weights"])
        else:
            margins = intersection_kernel(vectors, self._svm["vectors"]) @ self._svm["duals"].T
        return np.asarray(softmax(margins + self._svm["biases"], axis=1))

    def state(self) -> dict[str, Array]:
        state = dict(self._svm)
        for number, codebook in enumerate(self._codebooks):
            for name, array in codebook.arrays().items():
                state[f"{number}.{name}"] = array
        return state

    def restore(self, state: Mapping[str, Array], class_count: int) -> None:
        self._svm = {name: array for name, array in state.items() if "." not in name}
        channels = range(len(get_descriptor(self.kind).channels))
        self._codebooks = [Codebook.from_arrays(state, prefix=f"{number}.") for number in channels]


def _register(kind: str, encoder: Encoder) -> None:
    """Make and register the method of that descriptor and encoder, such as `mbh-fv`."""
    name = f"{kind}-{encoder}"
    fisher = TrajectoryFisherParameters if kind in ("dt", "idt") else FisherParameters
    attributes = {
        "__module__": __name__,
        "name": name,
        "summary": f"{_DESCRIPTORS[kind].title}, {_ENCODERS[encoder]}",
        "parameter_class": fisher if encoder == "fv" else BowParameters,
        "kind": kind,
        "encoder": encoder,
    }
    # Under its name in this module, where another process looks for it when it is unpickled.
    globals()[name] = register(type(name, (Handcrafted,), attributes))


for _kind in _DESCRIPTORS:
    for _encoder in _ENCODERS:
        _register(_kind, _encoder)
