"""A user's dataset has one frame rate, and its videos keep their shapes."""

from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pytest

from actbench import ActbenchError, open_dataset
from actbench._utils.files import hash_file
from actbench.experiment.splits import base_config
from actbench.experiment.variants import Imported, make_entries
from actbench.nn.recipe import Recipe
from actbench.nn.sampling import FrameSequence, ViewSampler
from actbench.protocols.registry import get_protocol
from tests.helpers import Log, prepare_from, shifting
from tests.regression.patterns import prepare_as_published
from tests.videos import encode_video


def film(path, rate, seed, **options):
    """A fifth of a second of a texture that moves at 60 px a second."""
    frames = shifting(rate // 5 + 1, shift=(60 // rate, 0), shape=(64, 96), seed=seed)
    return encode_video(path, frames, "mpeg4", rate=rate, **options)


def speeds():
    videos = open_dataset().videos.values()
    return [float(np.median(video.flow()[..., 0])) for video in videos]


@pytest.mark.slow
def test_the_commonest_rate_is_every_videos_until_another_is_chosen(tmp_path, workspace):
    for number, rate in enumerate([30, 30, 60, 15]):
        film(tmp_path / f"videos/{number % 2}/{number}.mp4", rate, number)
    manifest = prepare_from(workspace, tmp_path / "videos", flow="farneback", log=(log := Log()))
    assert "30 a second. Clips resampled to it: 1 from 60, 1 from 15." in log.text
    assert [video.frames for video in manifest.videos] == [7] * 4
    assert speeds() == pytest.approx([2] * 4, abs=0.1)
    as_stored = [video.id for video in manifest.videos if video.sha256 == hash_file(video.path)]
    assert as_stored == ["0/0", "1/1"]

    for number in (4, 5):
        film(tmp_path / f"videos/1/{number}.mp4", 60, number)
    assert prepare_from(workspace).fps == 30
    assert prepare_from(workspace, fps="auto").fps == 60
    prepare_from(workspace, fps="20")
    assert prepare_from(workspace).fps == 20
    assert speeds() == pytest.approx([3] * 6, abs=0.15)
    prepare_from(workspace, fps="native")
    assert sorted(video.frames for video in prepare_from(workspace).videos) == [4, 7, 7, 13, 13, 13]


@pytest.mark.parametrize("fps", ["0", "-30", "nan", "1e9", "fast", "1/0"])
def test_a_rate_must_be_one(workspace, fps):
    with pytest.raises(ActbenchError, match="`fps` takes"):
        prepare_from(workspace, fps=fps)


@pytest.mark.slow
def test_only_a_users_own_videos_are_resampled_or_reshaped(tmp_path, workspace):
    film(tmp_path / "videos/a/0.avi", 30, 0)
    film(tmp_path / "videos/a/1.avi", 60, 1, tags={"sample_aspect_ratio": Fraction(1, 2)})
    prepare_as_published(workspace, tmp_path / "videos", "toy", preset="dis")
    video = open_dataset("toy").videos["a/1"]
    assert (video.flow().shape[:3], video.aspect) == ((12, 64, 96), None)
    assert video.sha256 == hash_file(video.path)
    with pytest.raises(ActbenchError, match="leave out `fps`"):
        prepare_as_published(workspace, tmp_path / "videos", "toy", fps=30)
    prepare_from(workspace, tmp_path / "videos", flow="dis")
    video = open_dataset("mine").videos["a/1"]
    assert (video.flow().shape[:3], video.aspect) == ((6, 64, 48), 0.75)


@pytest.mark.parametrize("shape", [(455, 256), (256, 455), (256, 256)])
@pytest.mark.parametrize("is_reduced", [False, True])
def test_a_square_stays_square_in_a_networks_view(shape, is_reduced):
    frame = np.zeros((*shape, 3), np.uint8)
    top, left = (side // 2 - 56 for side in shape)
    frame[top : top + 112, left : left + 112] = 255
    if is_reduced:
        frame = cv2.resize(frame, (170, 128))
    clip = FrameSequence(1, lambda *_: frame[None], aspect=shape[1] / shape[0])
    sampler = ViewSampler(Recipe(input_px=224, crops="central"), None, length=1)
    is_white = sampler.test_views(clip, 0)[0, 0, 0] > 127
    assert is_white.any(axis=0).sum() == pytest.approx(112, abs=4)
    assert is_white.any(axis=1).sum() == pytest.approx(112, abs=4)


@pytest.mark.slow
def test_only_networks_train_again_on_true_shapes(tmp_path, workspace):
    film(tmp_path / "videos/a/0.mp4", 30, 0, rotation=90)
    prepare_from(workspace, tmp_path / "videos", flow="dis")
    dataset = open_dataset()
    setting = base_config(dataset, get_protocol("official"))
    stretched = replace(setting, uses_aspect=False)
    entries = [*make_entries(["temporal", "hof"], "small", {}), Imported("mine")]
    keeps_key = [
        entry.config(setting, dataset.flow).key == entry.config(stretched, dataset.flow).key
        for entry in entries
    ]
    assert keeps_key == [False, True, True]
