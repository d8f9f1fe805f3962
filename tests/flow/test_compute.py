import cv2
import numpy as np
import pytest

from actbench import ActbenchError, optical_flow, read_frames
from actbench._utils.opencv import dual_tvl1
from actbench.flow.cpu.solver import CpuSolver
from actbench.flow.presets import PRESETS
from tests.helpers import (
    MIDDLEBURY,
    at_340x256,
    benchmark_clips,
    distance,
    middlebury_error,
    run_python,
    shifting,
    write_video,
)

BATCH = CpuSolver.batch_pairs


@pytest.mark.parametrize("preset", PRESETS)
def test_a_shift_comes_out_as_x_then_y(preset):
    flow = optical_flow(shifting(3, (3, -1), (96, 128)), preset)
    assert (flow.shape, flow.dtype) == ((2, 96, 128, 2), np.float32)
    assert distance(flow[:, 16:-16, 16:-16], np.array([3, -1])) < 0.05


@pytest.mark.parametrize("count", [2, BATCH, BATCH + 1, 2 * BATCH + 1])
@pytest.mark.parametrize("threads", [1, 3])
def test_every_pair_is_solved_as_if_alone(count, threads):
    frames = shifting(count * count, (1, 0), (32, 40))[np.cumsum(np.arange(count) % 3)]
    alone = np.empty((count - 1, 32, 40, 2), np.float32)
    for i in range(count - 1):
        CpuSolver(PRESETS["tvl1"], 32, 40).solve(frames[i : i + 2], alone[i : i + 1])
    np.testing.assert_array_equal(optical_flow(frames, threads=threads), alone)


@pytest.mark.parametrize("preset", PRESETS)
def test_colour_and_strided_frames_give_the_flow_of_their_grey(preset):
    rgb = np.stack([shifting(2, seed=seed) for seed in range(3)], axis=-1)[:, :, ::-1]
    grey = np.stack([cv2.cvtColor(frame.copy(), cv2.COLOR_RGB2GRAY) for frame in rgb])
    wanted = optical_flow(grey, preset)
    np.testing.assert_array_equal(optical_flow(rgb, preset), wanted)
    np.testing.assert_array_equal(optical_flow(np.asfortranarray(grey), preset), wanted)


@pytest.mark.parametrize("preset", ["tvl1", "opencv", "fast", "realtime"])
def test_still_and_blank_frames_have_no_flow(preset):
    for frames in (shifting(2, (0, 0)), np.zeros((2, 1, 1), np.uint8)):
        assert not optical_flow(frames, preset).any()


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        (np.zeros((2, 8, 8)), {}, "uint8"),
        (np.zeros((2, 8, 8, 4), np.uint8), {}, "shape"),
        (np.zeros((1, 8, 8), np.uint8), {}, "at least 2 frames"),
        (np.zeros((2, 0, 8), np.uint8), {}, "px a side"),
        (np.zeros((2, 1, 9000), np.uint8), {}, "8192"),
        (np.zeros((2, 8, 8), np.uint8), {"preset": "tv-l1"}, "Did you mean 'tvl1'"),
        (np.zeros((2, 8, 8), np.uint8), {"preset": "dis"}, "32 px"),
        (np.zeros((2, 8, 8), np.uint8), {"preset": "dis", "device": "cuda"}, "CPU only"),
        (np.zeros((2, 8, 8), np.uint8), {"device": "cuda:99"}, "not available"),
        (np.zeros((2, 8, 8), np.uint8), {"device": "tpu"}, "Unknown device"),
        (np.zeros((2, 8, 8), np.uint8), {"threads": 0}, "threads"),
    ],
)
def test_bad_input_is_named(frames, options, cause):
    with pytest.raises(ActbenchError, match=cause):
        optical_flow(frames, **options)


@pytest.mark.slow
def test_the_api_works_in_a_script_with_no_main_guard(tmp_path):
    write_video(tmp_path / "clip.avi", shifting(3))
    (tmp_path / "script.py").write_text(
        "import actbench\n"
        "flow = actbench.optical_flow(actbench.read_frames('clip.avi'))\n"
        "print(actbench.encode(flow, 'mos').shape)\n"
    )
    result = run_python(
        "import runpy; runpy.run_path('script.py', run_name='__main__')", cwd=tmp_path
    )
    assert result.stdout == "(2, 48, 64, 2)\n"


@pytest.mark.parametrize(
    ("preset", "limit_px"), [("tvl1", 0.26), ("fast", 0.30), ("realtime", 0.355)]
)
def test_error_on_middlebury(data, preset, limit_px):
    errors = [
        middlebury_error(data, name, lambda f: optical_flow(f, preset)) for name in MIDDLEBURY
    ]
    assert np.mean(errors) <= limit_px


@pytest.mark.parametrize("shape", [(64, 80), (65, 79)])
def test_realtime_gives_flow_in_the_pixels_of_the_whole_frame(shape):
    flow = optical_flow(shifting(3, (3, -1), shape), "realtime")
    assert flow.shape == (2, *shape, 2)
    assert np.median(flow, axis=(0, 1, 2)) == pytest.approx([3, -1], abs=0.1)


@pytest.mark.slow
def test_the_opencv_preset_matches_opencv(data):
    pairs = [at_340x256(read_frames(path)[20:22]) for path in benchmark_clips(data)[::8]]
    gaps = [distance(optical_flow(p, "opencv"), dual_tvl1().calc(*p, None)) for p in pairs]
    assert np.median(gaps) <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["tvl1", "fast"])
def test_large_known_motion_on_footage_outside_the_benchmark(data, preset):
    pose = cv2.getRotationMatrix2D((160, 120), 2, 1.03) + np.array([[0, 0, 7], [0, 0, -4]])
    y, x = np.mgrid[:240, :320]
    truth = np.stack([x, y, np.ones_like(x)], axis=-1) @ (pose - np.eye(2, 3)).T
    errors = []
    for path in sorted((data / "jhmdb").rglob("*.avi"))[::93]:
        first = read_frames(path)[0]
        second = cv2.warpAffine(first, pose, (320, 240), flags=cv2.INTER_CUBIC, borderMode=1)
        flow = optical_flow(np.stack([first, second]), preset)[0]
        errors.append(distance(flow[50:-50, 50:-50], truth[50:-50, 50:-50]))
    assert np.median(errors) < 0.3
