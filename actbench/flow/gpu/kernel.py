"""The whole of TV-L1 in one kernel, with one program a frame pair.

A program decides for itself when to stop, so the host is never asked, and it touches nothing of
another pair, so the batch cannot change its result. It works in a slab of equal planes.
"""

import triton
import triton.language as tl

from actbench.flow.gpu.images import clear, copy, gradient, halve, resize, tap
from actbench.flow.gpu.median import median_filter
from actbench.flow.presets import CUBIC

# The flow; its duals times theta; the warped gradient; the residual's constant; the second frame's
# own gradient; a spare. The two frames' pyramids follow them.
U, V, PUX, PUY, PVX, PVY, GX, GY, CONSTANT, DX, DY, SPARE, PLANES = map(tl.constexpr, range(13))

_CUBIC = tl.constexpr(CUBIC)


@triton.jit
def _weight(t: tl.tensor, k: tl.constexpr) -> tl.tensor:
    return ((_CUBIC[0][k] * t + _CUBIC[1][k]) * t + _CUBIC[2][k]) * t + _CUBIC[3][k]


@triton.jit
def _linearise(
    slab: tl.tensor,
    plane: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    replicate: tl.constexpr,
    block: tl.constexpr,
) -> None:
    for start in range(0, height * width, block):
        i = start + tl.arange(0, block)
        live = i < height * width
        u, v = tl.load(slab + U * plane + i, live, 0.0), tl.load(slab + V * plane + i, live, 0.0)
        x = tl.minimum(tl.maximum(i % width + u, -3.0), width + 1.0)
        y = tl.minimum(tl.maximum(i // width + v, -3.0), height + 1.0)
        left, top = tl.floor(x).to(tl.int32), tl.floor(y).to(tl.int32)
        grey = tl.zeros([block], tl.float32)
        gx, gy = grey, grey
        for row in tl.static_range(4):
            for column in tl.static_range(4):
                ty, tx = top + (row - 1), left + (column - 1)
                weight = _weight(y - top, row) * _weight(x - left, column)
                if not replicate:
                    weight = tl.where(
                        (ty >= 0) & (ty < height) & (tx >= 0) & (tx < width), weight, 0
                    )
                grey += weight * tap(second, ty, tx, height, width)
                gx += weight * tap(slab + DX * plane, ty, tx, height, width)
                gy += weight * tap(slab + DY * plane, ty, tx, height, width)
        constant = grey - (gx * u + gy * v) - tl.load(first + i, live, 0.0)
        tl.store(slab + GX * plane + i, gx, live)
        tl.store(slab + GY * plane + i, gy, live)
        tl.store(slab + CONSTANT * plane + i, constant, live)
    tl.debug_barrier()


@triton.jit
def _divergence(
    px: tl.tensor, py: tl.tensor, i: tl.tensor, live: tl.tensor, width: tl.tensor
) -> tl.tensor:
    # A row's last px is always 0, so it serves as the border of the next row.
    across = tl.load(px + i, live, 0.0) - tl.load(px + i - 1, live & (i > 0), 0.0)
    return across + (tl.load(py + i, live, 0.0) - tl.load(py + i - width, live & (i >= width), 0.0))


@triton.jit
def _new_duals(
    u: tl.tensor,
    px: tl.tensor,
    py: tl.tensor,
    i: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
    tau: tl.tensor,
    rate: tl.tensor,
) -> tl.tuple:
    live = (i >= 0) & (i < size)
    has_right, has_below = live & (i % width < width - 1), live & (i + width < size)
    here = tl.load(u + i, live, 0.0)
    ux = tl.where(has_right, tl.load(u + i + 1, has_right, 0.0) - here, 0.0)
    uy = tl.where(has_below, tl.load(u + i + width, has_below, 0.0) - here, 0.0)
    shrink = 1 / (1 + rate * tl.sqrt(ux * ux + uy * uy))
    new_px = (tl.load(px + i, live, 0.0) + tau * ux) * shrink
    return new_px, (tl.load(py + i, live, 0.0) + tau * uy) * shrink


@triton.jit
def _step(
    slab: tl.tensor,
    plane: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
    tau: tl.tensor,
    data_weight: tl.tensor,
    theta: tl.tensor,
    block: tl.constexpr,
) -> tl.tensor:
    """One sweep. The duals follow a row behind the flow, while it is still in the cache."""
    us, pux, puy = slab + U * plane, slab + PUX * plane, slab + PUY * plane
    vs, pvx, pvy = slab + V * plane, slab + PVX * plane, slab + PVY * plane
    reach, rate = data_weight * theta, tau / theta
    change = tl.zeros([block], tl.float32)
    for start in range(0, size + width, block):
        i = start + tl.arange(0, block)
        live = i < size
        u, v = tl.load(us + i, live, 0.0), tl.load(vs + i, live, 0.0)
        gx, gy = (
            tl.load(slab + GX * plane + i, live, 0.0),
            tl.load(slab + GY * plane + i, live, 0.0),
        )
        residual = tl.load(slab + CONSTANT * plane + i, live, 0.0) + gx * u + gy * v
        along = -residual / tl.maximum(gx * gx + gy * gy, 1e-12)
        along = tl.minimum(tl.maximum(along, -reach), reach)
        du = along * gx + _divergence(pux, puy, i, live, width)
        dv = along * gy + _divergence(pvx, pvy, i, live, width)
        tl.store(us + i, u + du, live)
        tl.store(vs + i, v + dv, live)
        change += du * du + dv * dv
        tl.debug_barrier()
        above = i - width
        live = (above >= 0) & (above < size)
        # All loads come before any store, so that they wait for memory together.
        new_pux, new_puy = _new_duals(us, pux, puy, above, size, width, tau, rate)
        new_pvx, new_pvy = _new_duals(vs, pvx, pvy, above, size, width, tau, rate)
        tl.store(pux + above, new_pux, live)
        tl.store(puy + above, new_puy, live)
        tl.store(pvx + above, new_pvx, live)
        tl.store(pvy + above, new_pvy, live)
    tl.debug_barrier()
    return tl.sum(change)


@triton.jit
def _level(levels: tl.tensor, depth: tl.tensor) -> tl.tuple:
    """A level's height, its width, and its offset in a pyramid."""
    at = levels + 3 * depth
    return tl.load(at), tl.load(at + 1), tl.load(at + 2)


@triton.jit
def _build_pyramid(
    frame: tl.tensor,
    pyramid: tl.tensor,
    levels: tl.tensor,
    level_count: tl.tensor,
    factor: tl.tensor,
    gaussian: tl.constexpr,
    block: tl.constexpr,
) -> None:
    copy(frame, pyramid, tl.load(levels) * tl.load(levels + 1), 1.0, block)
    for depth in range(1, level_count):
        fine_height, fine_width, fine_offset = _level(levels, depth - 1)
        height, width, offset = _level(levels, depth)
        fine, coarse = pyramid + fine_offset, pyramid + offset
        if gaussian:
            halve(fine, fine_height, fine_width, coarse, height, width, block)
        else:
            resize(fine, fine_height, fine_width, coarse, height, width, factor, factor, block)


@triton.jit(do_not_specialize=["level_count", "plane", "pyramid_size", "warps", "max_steps"])
def solve_pairs(
    frames: tl.tensor,
    flows: tl.tensor,
    slabs: tl.tensor,
    levels: tl.tensor,
    level_count: tl.tensor,
    plane: tl.tensor,
    pyramid_size: tl.tensor,
    warps: tl.tensor,
    max_steps: tl.tensor,
    factor: tl.tensor,
    tau: tl.tensor,
    data_weight: tl.tensor,
    theta: tl.tensor,
    epsilon: tl.tensor,
    gaussian: tl.constexpr,
    replicate: tl.constexpr,
    median_every: tl.constexpr,
    block: tl.constexpr,
    gather_block: tl.constexpr,
) -> None:
    """`frames` is uint8 (pairs + 1, h, w), and `flows` float32 (pairs, h, w, 2)."""
    pair = tl.program_id(0).to(tl.int64)
    pixels = tl.load(levels) * tl.load(levels + 1)
    slab = slabs + pair * (PLANES * plane + 2 * pyramid_size)
    pyramids, spare = slab + PLANES * plane, slab + SPARE * plane
    for index in range(2):
        frame, pyramid = frames + (pair + index) * pixels, pyramids + index * pyramid_size
        _build_pyramid(frame, pyramid, levels, level_count, factor, gaussian, gather_block)
    for done in range(level_count):
        height, width, offset = _level(levels, level_count - 1 - done)
        first, size = pyramids + offset, height * width
        second = first + pyramid_size
        for field in range(U, V + 1):
            flow = slab + field * plane
            if done == 0:
                clear(flow, size, block)
            else:
                rows, columns, _ = _level(levels, level_count - done)
                y_scale, x_scale = rows / height, columns / width
                resize(flow, rows, columns, spare, height, width, y_scale, x_scale, gather_block)
                copy(spare, flow, size, factor, block)
        for field in range(PUX, PVY + 1):
            clear(slab + field * plane, size, block)
        gradient(second, slab + DX * plane, slab + DY * plane, height, width, block)
        converged = epsilon * epsilon * size
        for _warp in range(warps):
            _linearise(slab, plane, first, second, height, width, replicate, gather_block)
            count, change = 0, converged + 1
            while (count < max_steps) & (change > converged):
                if median_every and count % median_every == 0:
                    for field in range(U, V + 1):
                        median_filter(slab + field * plane, spare, height, width, gather_block)
                change = _step(slab, plane, size, width, tau, data_weight, theta, block)
                count += 1
    for start in range(0, 2 * pixels, block):
        i = start + tl.arange(0, block)
        value = tl.load(slab + i % 2 * plane + i // 2, i < 2 * pixels)
        tl.store(flows + pair * 2 * pixels + i, value, i < 2 * pixels)
