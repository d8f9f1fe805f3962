"""Folders of numbered pictures, read as videos."""

import numpy as np
import pytest
from PIL import Image

from actbench.errors import VideoError
from actbench.video.decoder import Decoder
from actbench.video.frame_folder import frame_files, hash_video, video_stamp


@pytest.fixture(scope="module")
def decoder():
    return Decoder()


def pictures(folder, names, shape=(16, 24, 3)):
    """Each picture's level is ten times its place among the names."""
    folder.mkdir(exist_ok=True)
    for place, name in enumerate(names.split()):
        Image.fromarray(np.full(shape, 10 * place, np.uint8)).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("names", "others"),
    [
        ("8.png 9.png 10.png 11.PNG", "cover.png thumb1.png ._8.png"),
        ("img_00000.jpg img_00001.jpg", "flow_x_00000.jpg flow_y_00000.jpg x_1.jpg x_2.jpg"),
        ("v_g01_5.bmp v_g01_10.bmp v_g01_15.bmp", ""),
        ("13.175.png 13.21.png 13.3.png", ""),
    ],
)
def test_frames_come_in_the_order_of_their_numbers(tmp_path, decoder, names, others):
    frames = list(decoder.frames(pictures(pictures(tmp_path, names), others)))
    assert {frame.shape for frame in frames} == {(16, 24, 3)}
    assert [frame.mean() for frame in frames] == [10 * i for i in range(len(names.split()))]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("1.png 2.png 3.png 5.png", "missing between 3.png and 5.png"),
        ("5.png 15.png 20.png", "missing between 5.png and 15.png"),
        ("rgb1.png rgb2.png depth1.png depth2.png", "two series"),
        ("v1_1.png v1_2.png v2_1.png v2_2.png", "several clips"),
        ("1.png 1.jpg 2.png", "same number"),
        ("cover.png", "no numbered pictures"),
    ],
)
def test_pictures_that_are_not_one_whole_clip_are_refused(tmp_path, names, cause):
    with pytest.raises(VideoError, match=cause):
        frame_files(pictures(tmp_path, names))


def test_a_cut_or_odd_picture_is_named(tmp_path, decoder):
    pictures(tmp_path, "1.jpg")
    pictures(tmp_path, "2.jpg", shape=(24, 16, 3))
    with pytest.raises(VideoError, match=r"2\.jpg has another size"):
        list(decoder.frames(tmp_path))
    (tmp_path / "2.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:-10])
    with pytest.raises(VideoError, match=r"2\.jpg is damaged"):
        list(decoder.frames(tmp_path))


def test_16_bit_levels_are_scaled_and_a_turned_picture_stands_up(tmp_path, decoder):
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn
    Image.fromarray(np.full((16, 24), 0x8000, np.uint16)).save(tmp_path / "1.png", exif=exif)
    (frame,) = decoder.frames(tmp_path, grey=True)
    assert frame.shape == (24, 16)
    assert (frame == 128).all()


def test_the_hash_follows_the_frames_and_their_order_but_not_their_names(tmp_path):
    first = pictures(tmp_path / "a", "1.png 2.png")
    assert hash_video(pictures(tmp_path / "b", "f0.png f1.png cover.png")) == hash_video(first)
    assert hash_video(pictures(tmp_path / "c", "2.png 1.png")) != hash_video(first)
    stamp = video_stamp(first)
    (first / "1.png").rename(first / "3.png")
    assert video_stamp(first) != stamp
