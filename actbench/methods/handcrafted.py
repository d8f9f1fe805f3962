"""Local descriptors, an encoder and an SVM: the handcrafted rows of the MOS paper's tables."""

from dataclasses import dataclass
from typing import NamedTuple

from actbench.features.codebooks import Encoder
from actbench.methods.base import register
from actbench.methods.local_features import (
    BowParameters,
    CameraOptions,
    CuboidOptions,
    FisherParameters,
    LocalFeatures,
    TrajectoryFisherParameters,
)


@dataclass(frozen=True)
class IdtBowParameters(CameraOptions, BowParameters):
    pass


@dataclass(frozen=True)
class IdtFisherParameters(CameraOptions, TrajectoryFisherParameters):
    pass


@dataclass(frozen=True)
class OfcmBowParameters(CuboidOptions, BowParameters):
    pass


@dataclass(frozen=True)
class OfcmFisherParameters(CuboidOptions, FisherParameters):
    pass


class _Kind(NamedTuple):
    title: str
    uses_flow: bool
    bow: type = BowParameters
    fv: type = FisherParameters


# One for each module of features/descriptors.
_DESCRIPTORS = {
    "hog": _Kind("Histograms of gradients", uses_flow=False),
    "hof": _Kind("Histograms of flow", uses_flow=True),
    "hog-hof": _Kind("HOG and HOF", uses_flow=True),
    "mbh": _Kind("Motion boundary histograms", uses_flow=True),
    "gbh": _Kind("Gradient boundary histograms", uses_flow=False),
    "hog3d": _Kind("Histograms of space-time gradients", uses_flow=False),
    "ofcm": _Kind("Flow co-occurrence matrices", True, OfcmBowParameters, OfcmFisherParameters),
    "hofm": _Kind("Histograms of flow's angle and speed", uses_flow=True),
    "dt": _Kind("Dense trajectories", uses_flow=True, fv=TrajectoryFisherParameters),
    "idt": _Kind("Improved dense trajectories", True, IdtBowParameters, IdtFisherParameters),
}
_ENCODERS: dict[Encoder, str] = {"bow": "bag of words", "fv": "Fisher vectors"}


def _register(kind: str, encoder: Encoder) -> None:
    """Make and register the method of that descriptor and encoder, such as `mbh-fv`."""
    name = f"{kind}-{encoder}"
    attributes = {
        "__module__": __name__,
        "name": name,
        "summary": f"{_DESCRIPTORS[kind].title}, {_ENCODERS[encoder]}",
        "parameter_class": getattr(_DESCRIPTORS[kind], encoder),
        "uses_flow": _DESCRIPTORS[kind].uses_flow,
        "kind": kind,
        "encoder": encoder,
    }
    # Under its name in this module, where another process looks for it when it is unpickled.
    globals()[name] = register(type(name, (LocalFeatures,), attributes))


for _kind in _DESCRIPTORS:
    for _encoder in _ENCODERS:
        _register(_kind, _encoder)
