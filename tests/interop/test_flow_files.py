import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import actbench
from actbench.errors import InputError
from tests.helpers import class_folders, contents, prepare_from, shifting, write_video

SHIFT = (3, -1)


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "videos" / "clip.avi", shifting(5, SHIFT))


def write(source, out, *arguments, **options):
    return actbench.write_flow(source, out, *arguments, device="cpu", progress=False, **options)


def test_npy_and_flo_hold_the_solvers_own_values(clip, tmp_path, command, workspace):
    expected = actbench.optical_flow(actbench.read_frames(clip))
    assert "clip.npy" in command("flow", clip, "--out", tmp_path / "out", "--device", "cpu")
    np.testing.assert_array_equal(np.load(tmp_path / "out/clip.npy"), expected)
    assert np.median(expected, axis=(0, 1, 2)) == pytest.approx(SHIFT, abs=0.1)
    files = sorted(write(clip, tmp_path / "out", "flo")[clip].iterdir())
    np.testing.assert_array_equal([cv2.readOpticalFlow(str(each)) for each in files], expected)
    assert not workspace.root.exists()


@pytest.mark.slow
def test_import_flow_reads_the_jpeg_files(tmp_path, command, workspace):
    class_folders(tmp_path / "videos", each=3)
    prepare_from(workspace, tmp_path / "videos")
    write(tmp_path / "videos", tmp_path / "out", "jpg", bound=8)
    command("import", "flow", tmp_path / "out", "--bound", 8)
    solved = actbench.open_dataset(flow="tvl1")
    for video_id, video in actbench.open_dataset(flow="imported").videos.items():
        assert np.abs(video.flow() - solved.videos[video_id].flow()).mean() < 0.1


def test_the_colour_video_has_a_frame_a_pair_even_with_odd_sides(tmp_path):
    clip = write_video(tmp_path / "odd.avi", shifting(6, (3, 0), shape=(48, 64)))
    frames = actbench.read_frames(write(clip, tmp_path / "out", "video", size=33)[clip])
    assert frames.shape == (5, 34, 44, 3)
    assert np.median(frames, axis=(0, 1, 2)) == pytest.approx((255, 0, 0), abs=25)  # right is red


def test_size_shrinks_the_frames_and_their_flow(tmp_path):
    clip = write_video(tmp_path / "large.avi", shifting(3, (4, 0), shape=(288, 320)))
    assert np.load(write(clip, tmp_path / "full")[clip]).shape == (2, 288, 320, 2)
    half = np.load(write(clip, tmp_path / "half", size=144)[clip])
    assert half.shape == (2, 144, 160, 2)
    assert np.median(half[..., 0]) == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_a_bad_video_stops_no_other_and_only_what_changed_is_done_again(clip, tmp_path):
    videos = clip.parent
    out = videos / "flow"
    kept = write_video(videos / "deep" / "er" / "kept.avi", shifting(3))
    (videos / "bad.mp4").write_bytes(b"no video")
    with pytest.raises(InputError, match=r"bad\.mp4.*\n1 of 3 videos failed"):
        write(videos, out, "video")
    assert not (out / "bad.flow.mp4").exists()
    before = (out / "deep/er/kept.flow.mp4").stat()
    (videos / "bad.mp4").unlink()
    write_video(clip, shifting(8))
    written = write(videos, out, "video")
    assert set(written) == {clip, kept}
    assert written[kept].stat().st_mtime_ns == before.st_mtime_ns
    assert len(actbench.read_frames(written[clip])) == 7


def test_videos_with_one_stem_get_an_output_each(clip, tmp_path):
    shutil.copy(clip, clip.with_suffix(".mkv"))
    write_video(clip.parent / "other.avi", shifting(3))
    write_video(clip.parent / "other" / "inner.avi", shifting(3))
    written = write(clip.parent, tmp_path / "out", "flo")
    names = {each.relative_to(tmp_path / "out").as_posix() for each in written.values()}
    assert names == {"clip.avi", "clip.mkv", "other.avi", "other/inner"}


def test_nothing_else_is_ever_replaced_or_taken_for_finished(clip, tmp_path):
    out = tmp_path / "out"
    write(clip, out)
    mine = write_video(tmp_path / "mine.avi", shifting(3))
    (out / "mine.npy").write_text("the user's own")
    namesake = write_video(tmp_path / "elsewhere" / "clip.avi", shifting(3))
    before = contents(out)
    with pytest.raises(InputError, match="did not write it"):
        write(mine, out)
    with pytest.raises(InputError, match="was made from"):
        write(namesake, out)
    for settings in ({"flow": "fast"}, {"size": 32}):
        with pytest.raises(InputError, match="other settings"):
            write(clip, out, **settings)
    moved = clip.parent.rename(tmp_path / "moved")
    assert list(write(moved, out).values()) == [out / "clip.npy"]
    assert contents(out) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bound": 20}, "`bound` is for"),
        ({"format": "jpg", "bound": 0}, "bound"),
        ({"size": 2}, "`size` takes"),
        ({"flow": "tv"}, "Unknown flow"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_written(clip, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        write(clip, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_show_draws_a_bare_file_as_it_draws_a_prepared_one(tmp_path, command, workspace):
    class_folders(tmp_path / "videos", each=3)
    video = next((tmp_path / "videos" / "down").iterdir())
    namesake = tmp_path / video.name
    write_video(namesake, shifting(4, (3, 0), shape=(32, 48)))

    def shown(path):
        command("show", path, "--out", tmp_path / "shown.png")
        return np.asarray(Image.open(tmp_path / "shown.png"), float)

    bare = shown(video)
    other = shown(namesake)
    assert not workspace.root.exists()
    prepare_from(workspace, tmp_path / "videos")
    assert np.median(np.abs(shown(video) - bare)) <= 1
    assert np.abs(other - bare).mean() > 10
    np.testing.assert_array_equal(shown(namesake), other)
