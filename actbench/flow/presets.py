"""The named ways to compute flow. All that changes a preset's output is a field here."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from actbench._utils.records import added_later

MIN_LEVEL_SIDE_PX = 16

# Keys' cubic kernel with OpenCV's a. A column is one of the 4 taps, and holds its weight as a
# polynomial in the sample's fraction, highest power first.
_A = -0.75
CUBIC = (
    (_A, _A + 2, -_A - 2, -_A),
    (-2 * _A, -_A - 3, 2 * _A + 3, _A),
    (_A, 0.0, -_A, 0.0),
    (0.0, 1.0, 0.0, 0.0),
)


@dataclass(frozen=True)
class TVL1:
    """Parameters of TV-L1 (Zach, Pock and Bischof, 2007), for grey levels from 0 to 255."""

    key_name: ClassVar[str] = "TVL1"
    pyramid: Literal["gaussian", "bilinear"] = "gaussian"
    levels: int = 5
    warps: int = 5
    max_steps: int = 300
    median_every: int = 0  # steps between 5x5 median filters of the flow; 0 is never
    border: Literal["replicate", "zero"] = "replicate"
    tau: float = 0.25
    data_weight: float = 0.15  # the paper's lambda
    theta: float = 0.3
    epsilon: float = 0.01
    half_size: bool = added_later(False)  # solve frames of half the size, and enlarge their flow

    @property
    def factor(self) -> float:
        """Return how much larger a pyramid level is than the next."""
        return 2.0 if self.pyramid == "gaussian" else 1.25

    def level_shapes(self, height: int, width: int) -> list[tuple[int, int]]:
        """Return the (height, width) of each pyramid level, finest first."""
        to_int = math.ceil if self.pyramid == "gaussian" else round
        shapes = [(height, width)]
        while len(shapes) < self.levels:
            height = to_int(height / self.factor)
            width = to_int(width / self.factor)
            if min(height, width) < MIN_LEVEL_SIDE_PX:
                break
            shapes.append((height, width))
        return shapes


@dataclass(frozen=True)
class Farneback:
    """The arguments of cv2.calcOpticalFlowFarneback, in order."""

    key_name: ClassVar[str] = "Farneback"
    pyramid_scale: float = 0.5
    levels: int = 3
    window_px: int = 15
    iterations: int = 3
    polynomial_px: int = 5
    polynomial_sigma: float = 1.2


@dataclass(frozen=True)
class DIS:
    """The argument of cv2.DISOpticalFlow.create."""

    key_name: ClassVar[str] = "DIS"
    quality: int = 2  # cv2.DISOPTICAL_FLOW_PRESET_MEDIUM


Preset: TypeAlias = TVL1 | Farneback | DIS

PRESETS: dict[str, Preset] = {
    "tvl1": TVL1(),
    "opencv": TVL1(pyramid="bilinear", median_every=30, border="zero"),
    "fast": TVL1(warps=3, max_steps=15),
    "realtime": TVL1(
        warps=3, max_steps=15, data_weight=0.2, theta=0.2, epsilon=0.0, half_size=True
    ),
    "farneback": Farneback(),
    "dis": DIS(),
}
DEFAULT_PRESET = "tvl1"
NO_FLOW = "none"  # in place of a preset, for `prepare`
