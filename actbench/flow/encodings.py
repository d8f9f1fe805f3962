"""Flow as two bytes a pixel: x and y, or magnitude and orientation (Caetano et al., 2017)."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from actbench._utils.arrays import Array, Bytes, Floats
from actbench.errors import InputError, lookup


def _to_bytes(values: Array, bound: float, rounded: bool) -> Bytes:
    """Map -bound...bound to 0...255, clipped. In place where it can, as training waits for it."""
    scaled = values * 255
    scaled /= 2 * bound
    scaled += 128.0 if rounded else 127.5
    return np.asarray(scaled.clip(0, 255, out=scaled), np.uint8)


def _check_bound(bound_px: float) -> None:
    if not 0 < bound_px < float("inf"):
        raise InputError(f"bound_px must be a positive number, not {bound_px}")


@dataclass(frozen=True)
class XY:
    """Encodes x and y as a byte each, from -bound_px to bound_px."""

    name: ClassVar[str] = "xy"
    key_name: ClassVar[str] = "XY"
    bound_px: float = 20.0

    def __post_init__(self) -> None:
        _check_bound(self.bound_px)

    def encode(self, flow: Floats) -> Bytes:
        """Return the bytes of flow (..., 2), in the same shape."""
        return _to_bytes(flow, self.bound_px, rounded=True)

    def negate_x(self, encoded: Bytes) -> None:
        """Negate x in place. With its columns reversed too, it encodes the mirrored video."""
        np.invert(encoded[..., 0], out=encoded[..., 0])


@dataclass(frozen=True)
class MagnitudeOrientation:
    """Encodes magnitude, up to bound_px, and orientation as a byte each."""

    name: ClassVar[str] = "mos"
    key_name: ClassVar[str] = "MagnitudeOrientation"
    bound_px: float = 15.0
    threshold: int = 128  # the magnitude byte under which orientation is noise, and is set to 0

    def __post_init__(self) -> None:
        _check_bound(self.bound_px)
        if not 0 <= self.threshold <= 255:
            raise InputError(f"threshold must be from 0 to 255, not {self.threshold}")

    def encode(self, flow: Floats) -> Bytes:
        """Return the bytes of flow (..., 2), in the same shape."""
        x = np.ascontiguousarray(flow[..., 0])
        y = np.ascontiguousarray(flow[..., 1])
        # Truncated: rounding would lift every magnitude to 128, and the mask would hide nothing.
        magnitude = _to_bytes(np.sqrt(x * x + y * y), self.bound_px, rounded=False)
        orientation = _to_bytes(np.arctan2(y, x), np.pi, rounded=True)
        orientation *= magnitude >= self.threshold
        return np.moveaxis(np.stack([magnitude, orientation]), 0, -1)

    def negate_x(self, encoded: Bytes) -> None:
        """Negate x in place. With its columns reversed too, it encodes the mirrored video."""
        # 180 degrees minus the angle reverses each half of the byte's range. Masked pixels stay 0.
        encoded[..., 1] ^= (encoded[..., 0] >= self.threshold) * np.uint8(127)


Encoding: TypeAlias = XY | MagnitudeOrientation
ENCODINGS: dict[str, type[Encoding]] = {kind.name: kind for kind in (MagnitudeOrientation, XY)}


def get_encoding(name: str) -> Encoding:
    """Return the encoding of that name, with its default settings."""
    return lookup(ENCODINGS, name, "encoding")()


def encode(flow: Array, encoding: str) -> Bytes:
    """Encode flow (n, h, w, 2), in pixels, as `"mos"` or `"xy"` bytes of the same shape."""
    chosen = get_encoding(encoding)
    flow = np.asarray(flow, np.float32)
    if flow.shape[-1:] != (2,):
        raise InputError(f"Flow must have the shape (n, h, w, 2), not {flow.shape}.")
    if not np.isfinite(flow).all():
        raise InputError("Flow must be finite, but this holds NaN or infinity.")
    return np.ascontiguousarray(chosen.encode(flow))
