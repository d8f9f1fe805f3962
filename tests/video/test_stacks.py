"""Pictures of several pages, and frames of 16 bits, as `prepare` and `read_frames` take them."""

import json

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import actbench
from actbench import ActbenchError
from actbench.video.frame_folder import hash_video, video_stamp
from tests.helpers import class_folders, shifting

SHAPE = (32, 48)


def write_stack(path, frames, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, lossless=True, **options)
    return path


def write_frames(folder, frames, suffix=".tif"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(
            str(folder / f"img_{number}{suffix}"), frame[..., ::-1] if frame.ndim == 3 else frame
        )
    return folder


def write_deep_video(path, frames):
    pixels = "gray16le" if frames.ndim == 3 else "rgb48le"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25)
        encoder = stream.codec_context
        encoder.height, encoder.width = SHAPE
        encoder.pix_fmt = "gray16le" if frames.ndim == 3 else "gbrp16le"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, pixels)))
        container.mux(stream.encode())
    return path


def clips():
    """Three clips of 4 frames for each class, by the class and a number."""
    shifts = {"down": (0, 2), "right": (2, 0)}
    return {
        (label, number): shifting(4, shift, SHAPE, seed=10 * shift[0] + number)
        for label, shift in shifts.items()
        for number in range(3)
    }


def prepare(folder, **options):
    return actbench.prepare("mine", folder, **{"flow": "none", "progress": False} | options)


def lengths(dataset):
    return {video.id: video.frames for video in dataset.videos.values()}


@pytest.mark.parametrize("name", ["a.tif", "a.TIFF", "a.png", "a.webp"])
def test_every_page_is_a_frame(tmp_path, name):
    frames = shifting(5, shape=SHAPE)
    found = actbench.read_frames(write_stack(tmp_path / name, frames))
    np.testing.assert_array_equal(found, np.stack([frames] * 3, axis=-1))


def test_each_stack_of_a_folder_is_a_video(tmp_path):
    for (label, number), frames in clips().items():
        name = f"trial_{number}" if label == "down" else "xyz"[number] * 2
        write_stack(tmp_path / "data" / label / "day1" / f"{name}.tif", frames)
    Image.new("L", (16, 16)).save(tmp_path / "data" / "down" / "cover1.png")
    expected = ["down/trial_0", "down/trial_1", "down/trial_2", "right/xx", "right/yy", "right/zz"]
    assert lengths(prepare(tmp_path / "data")) == dict.fromkeys(expected, 4)

    labels = tmp_path / "labels.csv"
    for first, second in (("down/day1/trial_0.tif", "right/day1/xx"), ("trial_0", "xx.tif")):
        labels.write_text(f"file,label,start_frame,end_frame\n{first},a,1,4\n{second},b,0,2\n")
        dataset = prepare(tmp_path / "data", labels=labels)
        assert lengths(dataset) == {"a/trial_0@1-4f": 3, "b/xx@0-2f": 2}
    labels.write_text("file,label\ndown/day1,a\nright/day1,b\n")
    with pytest.raises(ActbenchError, match="line 2: the pictures in down/day1 have several pages"):
        prepare(tmp_path / "data", labels=labels, mapping=["file=video"])


def test_a_short_or_cut_stack_among_others_is_named(tmp_path):
    for (label, number), frames in clips().items():
        path = write_stack(tmp_path / "data" / label / f"trial_{number}.tif", frames)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    write_stack(path.with_name("trial_0.tif"), frames[:1])
    with pytest.raises(
        ActbenchError, match=r"(?s)trial_0.tif: it is one picture.*trial_2.tif: .* damaged"
    ):
        prepare(tmp_path / "data")


@pytest.mark.slow
def test_previews_and_thumbnails_are_no_videos(tmp_path):
    for (label, number), frames in clips().items():
        folder = tmp_path / "frames" / label / f"v{number}"
        for index, frame in enumerate(frames):
            write_stack(folder / f"{index}.tif", [frame, frame[::2, ::2]])
        write_stack(folder / "preview.webp", frames)
        write_stack(folder.with_suffix(".png"), frames)
    dataset = prepare(tmp_path / "frames")
    assert [(v.path.is_dir(), v.frames) for v in dataset.videos.values()] == [(True, 4)] * 6

    videos = class_folders(tmp_path / "videos")
    write_stack(videos / "down" / "0.webp", frames)
    (labels := tmp_path / "labels.csv").write_text("video,label\ndown/0,a\nright/0,b\n")
    assert {v.path.suffix for v in prepare(videos, labels=labels).videos.values()} == {".avi"}


@pytest.mark.parametrize(
    ("description", "is_video"),
    [
        ("ImageJ=1.54\nimages=6\nslices=6\n", True),
        ("ImageJ=1.54\nimages=6\nframes=6\n", True),
        ('<OME><Pixels SizeC="1" SizeT="6" SizeZ="1" PhysicalSizeZ="2"/></OME>', True),
        ("ImageJ=1.54\nimages=6\nchannels=2\nframes=3\n", False),
        ("ImageJ=1.54\nimages=6\nchannels=6\n", False),
        ('<OME><Pixels SizeC="1" SizeT="2" SizeZ="3"/></OME>', False),
    ],
)
def test_channels_and_planes_are_not_taken_for_frames(tmp_path, description, is_video):
    path = write_stack(tmp_path / "a.tif", shifting(6, shape=SHAPE), description=description)
    if is_video:
        assert len(actbench.read_frames(path)) == 6
    else:
        with pytest.raises(ActbenchError, match="has 6 pages and says"):
            actbench.read_frames(path)


def test_a_stack_is_never_one_frame_of_a_folder(tmp_path):
    frames = shifting(3, shape=SHAPE)
    write_stack(write_frames(tmp_path, frames) / "img_3.tif", frames)
    with pytest.raises(ActbenchError, match=r"img_3\.tif has several pages"):
        actbench.read_frames(tmp_path)


DEEP_FORMS = {
    "TIFF frames": lambda folder, frames: write_frames(folder, frames),
    "PNG frames": lambda folder, frames: write_frames(folder, frames, ".png"),
    "video": lambda folder, frames: write_deep_video(folder / "a.mkv", frames),
    "stack": lambda folder, frames: (
        cv2.imwritemulti(
            str(folder / "a.tif"), [f[..., ::-1] if f.ndim == 3 else f for f in frames]
        )
        and folder / "a.tif"
    ),
}


def bands(is_colour):
    """Frames in 8 bits that hold black and white, and in which the first is darker."""
    frames = shifting(3, shape=SHAPE)
    frames[0] //= 2
    if is_colour:
        frames = np.stack([frames, frames // 2, frames // 3], axis=-1)
    frames[1:, :4], frames[1:, -4:] = 0, 255
    return frames


@pytest.mark.parametrize("form", DEEP_FORMS)
@pytest.mark.parametrize(
    ("black", "step", "is_colour"),
    [(0, 1, False), (29000, 8, False), (0, 16, True), (0, 257, True)],
)
def test_16_bit_frames_keep_their_greys(tmp_path, form, black, step, is_colour):
    frames = bands(is_colour)
    found = actbench.read_frames(
        DEEP_FORMS[form](tmp_path, black + step * frames.astype(np.uint16))
    )
    expected = frames if is_colour else np.stack([frames] * 3, axis=-1)
    np.testing.assert_allclose(found, expected, atol=1)


def test_a_hot_pixel_does_not_darken_the_rest(tmp_path):
    frames = bands(is_colour=False).astype(np.uint16)
    frames[:, 10, 10] = 65535
    found = actbench.read_frames(write_frames(tmp_path, frames))
    np.testing.assert_array_equal(found[..., 0], frames.clip(0, 255))


def as_released(workspace, change):
    """Rewrite the dataset's record without what the last release lacked."""
    path = workspace.datasets / "mine.json"
    record = json.loads(path.read_text())
    for video in record["videos"]:
        del video["survey"]["levels"], video["survey"]["version"], video["reading"]["levels"]
        change(video)
    path.write_text(json.dumps(record))


@pytest.mark.slow
def test_only_what_was_cached_as_black_is_computed_again(tmp_path, workspace, command):
    # The last release saw high bytes. So the dim clips are cached as those, under their true hash.
    for (label, number), frames in clips().items():
        levels = frames.astype(np.uint16) * 257 if label == "down" else np.full_like(frames, number)
        write_frames(tmp_path / "data" / label / f"v{number}", levels)
    prepare(tmp_path / "data", flow="tvl1")

    def make_dim(video):
        label, name = video["id"].split("/")
        if label == "right":
            frames = clips()[label, int(name[1])].astype(np.uint16)
            folder = write_frames(tmp_path / "data" / label / name, frames)
            sha256 = hash_video(folder)
            for array in list(workspace.cache.glob(f"*/*/{video['sha256']}.zarr")):
                (target := array.parents[1] / sha256[:2]).mkdir(exist_ok=True)
                array.rename(target / f"{sha256}.zarr")
            video.update(sha256=sha256, stamp=video_stamp(folder))

    as_released(workspace, make_dim)
    before = actbench.open_dataset().videos
    assert not before["right/v0"].flow().any()
    written = before["down/v0"].flow_path.stat().st_mtime_ns
    command("run", "majority")

    after = actbench.prepare("mine", progress=False).videos
    assert np.median(after["right/v0"].flow(), axis=(0, 1, 2)) == pytest.approx([2, 0], abs=0.1)
    assert after["down/v0"].flow_path.stat().st_mtime_ns == written
    assert "reused" not in command("run", "majority")


def test_folders_that_were_prepared_from_first_pages_give_way_to_their_stacks(tmp_path, workspace):
    for pages in (1, 4):
        for (label, number), frames in clips().items():
            write_stack(tmp_path / "data" / label / "day1" / f"trial_{number}.tif", frames[:pages])
        dataset = prepare(tmp_path / "data")
        assert list(lengths(dataset).values()) == ([3] * 2 if pages == 1 else [4] * 6)
