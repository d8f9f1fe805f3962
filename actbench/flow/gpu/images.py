"""Passes over one row-major image, by one program. Each ends once its stores are visible."""

import triton
import triton.language as tl


@triton.jit
def _clamp(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(index, 0), size - 1)


@triton.jit
def tap(
    image: tl.tensor, y: tl.tensor, x: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Load with replicated borders."""
    return tl.load(image + _clamp(y, height) * width + _clamp(x, width))


@triton.jit
def copy(
    source: tl.tensor, target: tl.tensor, size: tl.tensor, gain: tl.tensor, block: tl.constexpr
) -> None:
    for start in range(0, size, block):
        i = start + tl.arange(0, block)
        tl.store(target + i, tl.load(source + i, i < size).to(tl.float32) * gain, i < size)
    tl.debug_barrier()


@triton.jit
def clear(target: tl.tensor, size: tl.tensor, block: tl.constexpr) -> None:
    for start in range(0, size, block):
        i = start + tl.arange(0, block)
        tl.store(target + i, 0.0, i < size)
    tl.debug_barrier()


@triton.jit
def resize(
    source: tl.tensor,
    source_height: tl.tensor,
    source_width: tl.tensor,
    target: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    y_scale: tl.tensor,
    x_scale: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Bilinear, as cv2.resize."""
    for start in range(0, height * width, block):
        i = start + tl.arange(0, block)
        y, x = (i // width + 0.5) * y_scale - 0.5, (i % width + 0.5) * x_scale - 0.5
        top, left = tl.floor(y).to(tl.int32), tl.floor(x).to(tl.int32)
        value = tl.zeros([block], tl.float32)
        for row in tl.static_range(2):
            for column in tl.static_range(2):
                weight = (1 - tl.abs(y - top - row)) * (1 - tl.abs(x - left - column))
                value += weight * tap(source, top + row, left + column, source_height, source_width)
        tl.store(target + i, value, i < height * width)
    tl.debug_barrier()


@triton.jit
def _reflect(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    return size - 1 - tl.abs(size - 1 - tl.abs(index))


@triton.jit
def halve(
    source: tl.tensor,
    source_height: tl.tensor,
    source_width: tl.tensor,
    target: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Blur with 1 4 6 4 1 and keep the even pixels, as cv2.pyrDown."""
    for start in range(0, height * width, block):
        i = start + tl.arange(0, block)
        value = tl.zeros([block], tl.float32)
        for row in tl.static_range(5):
            y = _reflect(i // width * 2 + row - 2, source_height)
            for column in tl.static_range(5):
                x = _reflect(i % width * 2 + column - 2, source_width)
                weight = (1, 4, 6, 4, 1)[row] * (1, 4, 6, 4, 1)[column] / 256
                value += weight * tap(source, y, x, source_height, source_width)
        tl.store(target + i, value, i < height * width)
    tl.debug_barrier()


@triton.jit
def gradient(
    image: tl.tensor,
    dx: tl.tensor,
    dy: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    block: tl.constexpr,
) -> None:
    for start in range(0, height * width, block):
        i = start + tl.arange(0, block)
        y, x = i // width, i % width
        across = tap(image, y, x + 1, height, width) - tap(image, y, x - 1, height, width)
        down = tap(image, y + 1, x, height, width) - tap(image, y - 1, x, height, width)
        tl.store(dx + i, 0.5 * across, i < height * width)
        tl.store(dy + i, 0.5 * down, i < height * width)
    tl.debug_barrier()
