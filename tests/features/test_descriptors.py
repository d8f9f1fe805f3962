"""Each descriptor on motion that is known exactly."""

import cv2
import numpy as np
import pytest

from actbench.features.descriptors import get_descriptor, ofcm, trajectories, windows
from tests.helpers import shifting

SHAPE, STEPS = (96, 128), 18
WINDOWS = ("hog", "hof", "hog-hof", "mbh", "gbh", "hog3d", "hofm")
ALL = (*WINDOWS, "ofcm", "dt", "idt")


def describe(kind, frames, flows, **options):
    descriptor = get_descriptor(kind)
    blocks = descriptor.describe(iter(frames), iter(np.float32(flows)), len(flows), **options)
    found = np.concatenate(list(blocks))
    assert (found.dtype, found.shape[1]) == (np.uint8, descriptor.width)
    return found


def pan(x, y, steps=STEPS, shape=SHAPE):
    return shifting(steps + 1, (x, y), shape), np.zeros((steps, *shape, 2)) + np.array([x, y])


def patch_over(background, flows):
    """A square of other texture moves down by 2 px a frame, in front of the background."""
    frames, flows, texture = background.copy(), flows.copy(), shifting(1, shape=(30, 30), seed=5)[0]
    for t, frame in enumerate(frames):
        frame[10 + 2 * t : 40 + 2 * t, 50:80] = texture
        flows[t : t + 1, 10 + 2 * t : 40 + 2 * t, 50:80] = (0, 2)
    return frames, flows


def bins(found, count):
    """The share of each bin, over all cells."""
    totals = found.reshape(-1, count).sum(axis=0)
    return totals / totals.sum()


def ramp(x, y, t):
    times, rows, columns = np.ogrid[: STEPS + 1, : SHAPE[0], : SHAPE[1]]
    return np.uint8(x * columns + y * rows + t * times)


@pytest.mark.slow
def test_cells_from_the_integral_video_equal_plain_sums():
    votes = np.random.default_rng(0).integers(0, 60000, (20, 30, 40, 3), np.uint16)
    lookup = iter([*votes[:, ::2, ::2].copy(), *votes])
    histogram = windows.Histogram(lambda item: next(lookup), 3, True)
    _, parts = windows._describe_segment(
        histogram, list(np.zeros((20, 30, 40, 2), "f4")), 5, seed=1
    )
    for corner, size, found in zip(*windows.random_windows((20, 30, 40), 5, 1), parts, strict=True):
        edges = np.rint(corner[:, None] + size[:, None] * np.linspace(0, 1, 4)).astype(int)
        cells = votes[tuple(slice(e[0], e[-1]) for e in edges)].astype(float)
        for axis, e in enumerate(edges):
            cells = np.add.reduceat(cells, e[:-1] - e[0], axis)
        last = cells[1:, 1:, 1:].ravel()
        assert found[-24:] == pytest.approx(255 * last / np.linalg.norm(last), abs=0.51)


def test_windows_fit_and_their_number_stops_at_10000():
    corners, sizes = windows.random_windows((40, 120, 160), 5000, 0)
    assert corners.min() == 0
    assert (corners + sizes).max(axis=0).tolist() == [40, 120, 160]
    assert (set(sizes[:, 0]), set(sizes[:, 1])) == ({14, 20}, {20, 28, 40, 57, 80, 113})
    assert 9990 <= len(describe("hof", *pan(1, 0, steps=400, shape=(16, 16)))) <= 10_000


def test_hog_bins_the_gradient_and_ignores_the_flow():
    assert bins(describe("hog", ramp(0, 2, 0), pan(3, 0)[1]), 8)[2] > 0.99


def test_hof_shares_a_direction_between_its_two_bins():
    frames, _ = pan(0, 0)
    flows = np.zeros((STEPS, *SHAPE, 2)) + np.array([np.cos(np.pi / 16), -np.sin(np.pi / 16)])
    assert bins(describe("hof", frames, flows), 8)[[0, 7]] == pytest.approx([0.75, 0.25], abs=0.01)


def test_hog_hof_joins_the_two_for_the_same_windows():
    video = patch_over(*pan(1, 0))
    hog, hof = (describe(kind, *video) for kind in ("hog", "hof"))
    wanted = np.hstack([hog[:, :64], hof[:, :64], hog[:, 64:], hof[:, 64:]])
    np.testing.assert_array_equal(describe("hog-hof", *video), wanted)


def test_mbh_ignores_a_constant_pan_and_hof_does_not():
    frames, flows = patch_over(*pan(0, 0))
    panned = flows + np.array([3, -1])
    assert not describe("mbh", *pan(3, -1)).any()
    assert describe("mbh", frames, flows)[:, 576:].any()
    np.testing.assert_array_equal(describe("mbh", frames, panned), describe("mbh", frames, flows))
    assert (describe("hof", frames, panned) != describe("hof", frames, flows)).mean() > 0.1


def test_gbh_ignores_what_is_still_and_a_change_of_brightness():
    frames, flows = pan(0, 0)
    assert not describe("gbh", frames // 2 + ramp(0, 0, 3), flows).any()
    assert describe("gbh", *pan(1, 0)).any(axis=1).all()


def test_hog3d_points_along_the_gradient_in_space_and_time():
    cosines = windows.NORMALS @ windows.NORMALS.T
    assert np.unique(np.abs(cosines).round(4)).tolist() == pytest.approx([0.4472, 1])
    for gradient in ((1, 0, 0), (0, 1, 0), (0, 0, 4)):
        mean = bins(describe("hog3d", ramp(*gradient), pan(0, 0)[1]), 12) @ windows.NORMALS
        assert mean / np.linalg.norm(mean) == pytest.approx(np.sign(gradient), abs=0.02)


@pytest.mark.parametrize(
    ("x", "y", "wanted"), [(1, 0, 0), (0, 6, 7 + 2), (-14, 1, 14 + 5), (0, -20, 21 + 6)]
)
def test_hofm_counts_by_direction_and_speed(x, y, wanted):
    frames, flows = pan(x, y)
    assert bins(describe("hofm", frames, flows), 28)[wanted] == 1
    assert not describe("hofm", frames, flows / 250).any()


def test_ofcm_drops_slow_cuboids_and_tells_smooth_flow_from_rough():
    assert len(describe("ofcm", *pan(1, 1))) == 0
    frames, flows = pan(3, 0)
    smooth = describe("ofcm", frames, flows)
    rough = describe("ofcm", frames, np.random.default_rng(0).normal(0, 3, flows.shape))
    assert smooth.shape == (3 * 4 * 2, 864)
    energy, entropy = 0, 8
    assert (smooth[:, energy::12].min(), smooth[:, entropy::12].max()) == (255, 0)
    assert rough[:, energy::12].max() < 50 < rough[:, entropy::12].min()


def test_haralick_statistics_of_a_chessboard():
    counts = np.zeros((1, 8, 8), np.int32)
    counts[0, 0, 7] = 10
    wanted = [0.5, 1, 0, 1, 1 / 50, 0.5, 0, 0, 1 / 6, 0, 0, 1]
    assert ofcm.haralick_statistics(counts)[0] == pytest.approx(wanted, abs=1e-6)


def test_trajectories_follow_the_flow_and_drop_what_is_still_or_jumps():
    frames, flows = pan(2, 0)
    found = describe("dt", frames, flows) / 255
    assert len(found) > 100
    assert (2 * found[:, :30:2] - 1) ** 2 == pytest.approx(1 / 15, abs=0.003)
    assert found[:, 1:30:2] == pytest.approx(0.5, abs=0.003)
    assert (found[:, 30:126] ** 2).sum(axis=1) == pytest.approx(1, abs=0.02)
    assert bins(found[:, 126:234], 9)[0] > 0.99
    assert found[:, 234:].max() < 0.02
    assert len(describe("dt", *pan(0, 0))) == 0
    flows[:] = 0
    flows[8] = (25, 0)
    assert len(describe("dt", frames, flows)) == 0


@pytest.mark.parametrize("camera", ["background", "everywhere"])
def test_idt_drops_the_tracks_of_a_pure_pan_and_keeps_what_moves_against_it(camera):
    assert len(describe("idt", *pan(2, -1), camera=camera)) == 0
    video = patch_over(*pan(2, 0))
    found = describe("idt", *video, camera=camera)
    assert 10 < len(found) < len(describe("dt", *video)) / 3
    x, y = np.median(found[:, :30].reshape(-1, 2) - 127.5, axis=0)
    assert x == pytest.approx(-y, abs=3)  # down, and against the pan
    assert y > 0


def test_flow_of_another_size_is_fitted_to_the_frames():
    frames, flows = pan(2, 0)
    halves = [cv2.resize(flow, None, fx=0.5, fy=0.5) / 2 for flow in flows]
    np.testing.assert_array_equal(describe("dt", frames, halves), describe("dt", frames, flows))


@pytest.mark.parametrize("kind", ALL)
def test_short_and_tiny_videos_still_give_descriptors(kind):
    assert len(describe(kind, *patch_over(*pan(0, 0, steps=14)))) > 0
    describe(kind, *pan(1, 0, steps=1, shape=(8, 9)))


@pytest.mark.parametrize("camera_px", [0, 2])
def test_the_homography_stays_off_a_large_textured_actor(camera_px):
    frames, flows = pan(camera_px, 0, steps=1, shape=(240, 320))
    frames = (128 + (frames - 128.0) / 4).astype(np.uint8)
    actor = np.s_[30:210, 70:250]
    frames[:, *actor] = shifting(2, (0, 3), (180, 180), seed=5)
    flows[:, *actor] = (0, 3)

    def left_on_background(camera):
        (flow,) = trajectories._without_camera(iter(frames), iter(np.float32(flows)), camera)
        return np.abs(flow[:, :60]).mean()

    assert left_on_background("background") < 0.1
    assert left_on_background("everywhere") > 1


def test_denser_ofcm_cuboids_include_the_sparse_ones():
    frames, flows = pan(3, 0)
    flows = np.random.default_rng(0).normal(0, 3, flows.shape)
    sparse = describe("ofcm", frames, flows)
    dense = describe("ofcm", frames, flows, stride_px=12, stride_flows=1)
    assert len(dense) == 5 * 7 * 10
    assert set(map(bytes, sparse)) <= set(map(bytes, dense))
