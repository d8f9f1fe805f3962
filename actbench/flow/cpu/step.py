"""Steps of TV-L1: the flow and its dual fields, updated in a single sweep over the rows."""

from actbench._utils.arrays import Floats
from actbench._utils.simd import (
    LANES,
    Vector,
    inline,
    kernel,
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

MAX_STEPS_PER_SWEEP = 12
_FASTEST_FALL = 1.5  # as a power of the steps. It takes under 1% more steps than are needed
_FLOATS_PER_LINE = 16

Weights = tuple[Vector, Vector, Vector]  # lambda times theta, tau, and tau over theta


@inline
def _divergence(state: Floats, px_at: int, py_at: int) -> Vector:
    row = FIELDS * state.shape[2]
    across = load(state, px_at) - load(state, px_at - 1)
    return across + (load(state, py_at) - load(state, py_at - row))


@inline
def _update_flow(state: Floats, at: int, reach: Vector) -> Vector:
    """Update some pixels' flow, and return its squared change."""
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
def _update_duals(state: Floats, at: int, below: int, has_right: Vector, weights: Weights) -> None:
    stride = state.shape[2]
    _, tau, rate = weights
    u, v = load(state, at + U * stride), load(state, at + V * stride)
    ux = (load(state, at + U * stride + 1) - u) * has_right
    vx = (load(state, at + V * stride + 1) - v) * has_right
    uy, vy = load(state, below + U * stride) - u, load(state, below + V * stride) - v
    one = splat(1.0)
    u_norm = one + rate * sqrt(ux * ux + uy * uy)
    v_norm = one + rate * sqrt(vx * vx + vy * vy)
    shared = one / (u_norm * v_norm)  # one division serves both components
    u_shrink, v_shrink = shared * v_norm, shared * u_norm
    store(state, at + PUX * stride, (load(state, at + PUX * stride) + tau * ux) * u_shrink)
    store(state, at + PUY * stride, (load(state, at + PUY * stride) + tau * uy) * u_shrink)
    store(state, at + PVX * stride, (load(state, at + PVX * stride) + tau * vx) * v_shrink)
    store(state, at + PVY * stride, (load(state, at + PVY * stride) + tau * vy) * v_shrink)


@inline
def _update_flow_row(state: Floats, y: int, reach: Vector) -> Vector:
    """Update a row's flow, and return its squared change. A caller that drops it saves its cost."""
    stride = state.shape[2]
    change = splat(0.0)
    for x in range(0, stride, LANES):
        change = change + _update_flow(state, y * FIELDS * stride + x, reach)
    return change


@inline
def _update_duals_row(
    state: Floats, y: int, width: int, has_right: Floats, weights: Weights, fetches: bool
) -> None:
    """Update a row's duals. If it `fetches`, it asks for the row after next as it divides."""
    rows, _, stride = state.shape
    row = FIELDS * stride
    at, below = y * row, min(y + 1, rows - 1) * row
    inner = (width - 1) // LANES * LANES
    for x in range(0, inner, LANES):
        if fetches:
            for line in range(0, FIELDS * LANES, _FLOATS_PER_LINE):
                prefetch(state, at + 2 * row + FIELDS * x + line)
        _update_duals(state, at + x, below + x, splat(1.0), weights)
    for x in range(inner, stride, LANES):
        _update_duals(state, at + x, below + x, load(has_right, x), weights)


@kernel
def sweep(
    state: Floats, width: int, has_right: Floats, scalars: tuple[float, float, float], steps: int
) -> float:
    """Take some steps, and return the sum of the flow's squared change in the last one.

    Each step follows one row behind the one before, so a row comes into the cache once for all of
    them. `has_right` is 1 for each column that has a right-hand neighbour, else 0. `scalars` are
    the `Weights`.
    """
    rows = len(state)
    weights = splat(scalars[0]), splat(scalars[1]), splat(scalars[2])
    change = splat(0.0)
    for front in range(1, rows + steps):
        for step in range(max(front - rows, 0), min(front, steps)):
            y = front - step
            if y < rows and step == steps - 1:
                change = change + _update_flow_row(state, y, weights[0])
            elif y < rows:
                _update_flow_row(state, y, weights[0])
            if y > 1:  # a row's duals need the new flow of the row below
                _update_duals_row(state, y - 1, width, has_right, weights, step == 0)
    return float(total(change))


@inline
def steps_before_check(done: int, change: float, converged: float) -> int:
    """Return how many steps can be taken before the change may fall to `converged`.

    After a fresh start, the change falls about as 1 / steps, and rarely much faster.
    """
    if converged == 0:
        return MAX_STEPS_PER_SWEEP
    if done == 0:
        return 1
    needed = done * ((change / converged) ** (1 / _FASTEST_FALL) - 1)
    return int(min(max(needed, 1), MAX_STEPS_PER_SWEEP))
