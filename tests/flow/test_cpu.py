"""The kernels against the maths, written out plainly."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from actbench.flow.cpu.solver import CpuSolver
from actbench.flow.presets import PRESETS, TVL1
from tests.helpers import ROOT, run_python, shifting


def keys_kernel(offset, a=-0.75):
    s = np.abs(offset)
    return np.where(s < 1, (a + 2) * s**3 - (a + 3) * s**2 + 1, a * (s**3 - 5 * s**2 + 8 * s - 4))


def bicubic(image, x, y, border):
    height, width = image.shape
    total = 0
    for row in np.floor(y).astype(int) + np.arange(-1, 3)[:, None, None]:
        for column in np.floor(x).astype(int) + np.arange(-1, 3)[:, None, None]:
            value = image[row.clip(0, height - 1), column.clip(0, width - 1)]
            if border == "zero":
                value = value * ((row >= 0) & (row < height) & (column >= 0) & (column < width))
            total = total + value * keys_kernel(y - row) * keys_kernel(x - column)
    return total


def plain_tvl1(first, second, preset):
    """One level, in double precision."""
    y, x = np.indices(first.shape)
    derivatives = [ndimage.correlate1d(second, [-0.5, 0, 0.5], k, mode="nearest") for k in (1, 0)]
    u, px, py = np.zeros((3, 2, *first.shape))
    reach, t = preset.data_weight * preset.theta, preset.tau / preset.theta
    for _ in range(preset.warps):
        warped, *g = (bicubic(i, x + u[0], y + u[1], preset.border) for i in (second, *derivatives))
        g = np.array(g)
        c = warped - (g * u).sum(0) - first
        for count in range(preset.max_steps):
            if preset.median_every and count % preset.median_every == 0:
                u = ndimage.median_filter(u, (1, 5, 5), mode="nearest")
            d = g * np.clip(
                -(c + (g * u).sum(0)) / np.maximum((g * g).sum(0), 1e-12), -reach, reach
            )
            change = d + preset.theta * (np.diff(px, prepend=0) + np.diff(py, axis=1, prepend=0))
            u = u + change
            ux, uy = np.diff(u, append=u[..., -1:]), np.diff(u, axis=1, append=u[:, -1:])
            px, py = (np.array([px, py]) + t * np.array([ux, uy])) / (1 + t * np.hypot(ux, uy))
            if (change**2).sum() <= preset.epsilon**2 * first.size:
                break
    return np.moveaxis(u, 0, -1)


@given(
    shape=st.tuples(st.integers(1, 21), st.integers(2, 35)),
    border=st.sampled_from(["zero", "replicate"]),
    median_every=st.sampled_from([0, 2]),
    epsilon=st.sampled_from([0.0, 0.1]),
)
def test_a_level_follows_the_maths_at_any_size(shape, border, median_every, epsilon):
    preset = TVL1(
        levels=1, warps=2, max_steps=4, border=border, median_every=median_every, epsilon=epsilon
    )
    frames = shifting(2, (1, -1), (24, 40))[:, : shape[0], : shape[1]]
    flow = np.empty((1, *shape, 2), np.float32)
    CpuSolver(preset, *shape).solve(frames, flow)
    np.testing.assert_allclose(flow[0], plain_tvl1(*frames.astype(float), preset), atol=2e-3)


@pytest.mark.parametrize("shape", [(256, 340), (241, 427), (33, 31), (15, 400)])
def test_level_shapes_are_opencvs(shape):
    shrinkers = {"tvl1": cv2.pyrDown, "opencv": lambda a: cv2.resize(a, None, fx=0.8, fy=0.8)}
    for name, shrink in shrinkers.items():
        images = [np.zeros(shape)]
        while len(images) < 5 and min(shrink(images[-1]).shape) >= 16:
            images.append(shrink(images[-1]))
        assert PRESETS[name].level_shapes(*shape) == [image.shape for image in images]


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    code = """
import numpy, actbench
from actbench.flow.cpu import solver, warp
actbench.optical_flow(numpy.zeros((2, 20, 20), "uint8"))
print([len(kernel.stats.cache_misses) for kernel in (solver._refine, warp.pack)])
"""
    run_python(code, cwd=ROOT)
    assert run_python(code, cwd=ROOT).stdout.strip() == "[0, 0]"
