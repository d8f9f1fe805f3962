"""One TV-L1 step: the flow and its dual fields, updated in a single sweep over the rows."""

from actbench._utils.arrays import Floats
from actbench._utils.simd import (
    LANES,
    Vector,
    inline,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    total,
)
from actbench.flow.cpu.state import CONSTANT, FIELDS, GX, GY, PUX, PUY, PVX, PVY, SCALE, U, V

_FLOATS_A_LINE = 16


@inline
def _divergence(state: Floats, px_at: int, py_at: int) -> Vector:
    row = FIELDS * state.shape[2]
    across = load(state, px_at) - load(state, px_at - 1)
    return across + (load(state, py_at) - load(state, py_at - row))


@inline
def _update_flow(state: Floats, at: int, reach: Vector) -> Vector:
    stride = state.shape[2]
    u, v = load(state, at + U * stride), load(state, at + V * stride)
    gx, gy = load(state, at + GX * stride), load(state, at + GY * stride)
    residual = load(state, at + CONSTANT * stride) + gx * u + gy * v
    along = minimum(maximum(residual * load(state, at + SCALE * stride), splat(0.0) - reach), reach)
    du = along * gx + _divergence(state, at + PUX * stride, at + PUY * stride)
    dv = along * gy + _divergence(state, at + PVX * stride, at + PVY * stride)
    store(state, at + U * stride, u + du)
    store(state, at + V * stride, v + dv)
    return du * du + dv * dv


@inline
def _update_duals(
    state: Floats, at: int, below: int, has_right: Vector, tau: Vector, rate: Vector
) -> None:
    stride = state.shape[2]
    u, v = load(state, at + U * stride), load(state, at + V * stride)
    ux = (load(state, at + U * stride + 1) - u) * has_right
    vx = (load(state, at + V * stride + 1) - v) * has_right
    uy, vy = load(state, below + U * stride) - u, load(state, below + V * stride) - v
    one = splat(1.0)
    u_norm = one + rate * sqrt(ux * ux + uy * uy)
    v_norm = one + rate * sqrt(vx * vx + vy * vy)
    # The divider is the busiest unit, so one division serves both components.
    shared = one / (u_norm * v_norm)
    u_shrink, v_shrink = shared * v_norm, shared * u_norm
    store(state, at + PUX * stride, (load(state, at + PUX * stride) + tau * ux) * u_shrink)
    store(state, at + PUY * stride, (load(state, at + PUY * stride) + tau * uy) * u_shrink)
    store(state, at + PVX * stride, (load(state, at + PVX * stride) + tau * vx) * v_shrink)
    store(state, at + PVY * stride, (load(state, at + PVY * stride) + tau * vy) * v_shrink)


@inline
def step(state: Floats, has_right: Floats, tau: float, data_weight: float, theta: float) -> float:
    """Take one step, and return the sum of the flow's squared change.

    `has_right` is 1 for each column that has a right-hand neighbour, else 0.
    """
    rows, _, stride = state.shape
    row = FIELDS * stride
    reach, taus, rate = splat(data_weight * theta), splat(tau), splat(tau / theta)
    change = splat(0.0)
    # A row's duals need the new flow of the row below. So they follow one row behind.
    for y in range(1, rows + 1):
        if y < rows:
            for x in range(0, stride, LANES):
                change = change + _update_flow(state, y * row + x, reach)
        if y > 1:
            behind, below = (y - 1) * row, min(y, rows - 1) * row
            for x in range(0, stride, LANES):
                # This loop waits on the divider, so it has time to fetch the next row.
                for line in range(0, FIELDS * LANES, _FLOATS_A_LINE):
                    prefetch(state, (y + 1) * row + FIELDS * x + line)
                _update_duals(state, behind + x, below + x, load(has_right, x), taus, rate)
    return float(total(change))
