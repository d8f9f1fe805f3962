import cv2
import numpy as np
import pytest
import zarr

import actbench
from actbench import ActbenchError, open_dataset
from actbench.cache.builder import build
from actbench.representations.frames import Jpegs
from tests.helpers import Log, flip_a_bit, prepare_from, shifting, write_video


@pytest.mark.slow
def test_frames_are_read_by_exact_index_by_us_and_by_plain_zarr(tmp_path, workspace):
    grey = shifting(300, (3, 1), (64, 80))
    frames = np.stack([grey, grey // 2 + 60, np.full_like(grey, 30)], axis=-1)
    write_video(tmp_path / "videos" / "a" / "b.avi", frames)
    manifest = prepare_from(workspace, tmp_path / "videos", flow="fast")
    video = (dataset := open_dataset()).videos["a/b"]
    with pytest.raises(ActbenchError, match="cache lacks"):
        video.rgb()
    build(dataset.cache, [Jpegs()], manifest.videos, Log())
    for start, stop in [(0, 1), (255, 258), (299, None)]:
        assert np.abs(video.rgb(start, stop) - frames[start:stop].astype(int)).mean() < 6
    stored = zarr.open(path := dataset.cache.path(Jpegs(), video.sha256), mode="r")
    picture = cv2.imdecode(np.frombuffer(stored[257:258][0], np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_array_equal(picture[..., ::-1], video.rgb(257, 258)[0])
    flip_a_bit(path / "c.1", 50)
    (fault,) = actbench.verify(progress=False).faults
    assert "chunk 256 fails" in fault.text
