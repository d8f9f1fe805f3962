"""Writes altered clips as lossless video files, which a method then reads like any others."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Bytes
from actbench._utils.records import hash_file
from actbench.cache.builder import bad_videos_error
from actbench.cache.pool import Pool
from actbench.checks.diagnose.alterations import Alteration
from actbench.datasets.manifest import Video
from actbench.errors import VideoError
from actbench.parallel.devices import core_count
from actbench.representations.base import Job
from actbench.video.frame_folder import video_stamp
from actbench.video.writing import encode_frames

MAX_CLIP_BYTES = 2_000_000_000  # of one clip's frames, which are all in memory
_MAX_SHORT_SIDE_PX = 720  # no method reads larger frames
_MAX_WORKERS = 4


def _frames(video: Video, job: Job) -> Bytes:
    video.check_unchanged()
    frames = []
    for frame in job.decode(grey=False, short_side_px=_MAX_SHORT_SIDE_PX):
        if frame.nbytes * (video.frames or 0) > MAX_CLIP_BYTES:
            raise VideoError(video.path, f"its frames pass the limit of {MAX_CLIP_BYTES:,} bytes")
        frames.append(frame)
    return np.stack(frames)


def altered_clips(videos: Sequence[Video], alteration: Alteration, folder: Path) -> list[Video]:
    """Return the videos as altered files in `folder`, each under the hash of its own bytes."""

    def alter(video: Video, job: Job) -> tuple[str, Video]:
        random = np.random.default_rng(int(video.sha256[:16], 16))
        frames = alteration.apply(_frames(video, job), random)
        path = folder / f"{video.sha256}.avi"
        encode_frames(
            str(path), frames, container_format="avi", codec="utvideo", pixel_format="gbrp"
        )
        altered = Video(
            "", 0, "", path, hash_file(path), video_stamp(path), len(frames), survey=video.survey
        )
        return video.sha256, altered

    distinct = {video.sha256: video for video in videos}
    with Pool(min(core_count(), _MAX_WORKERS), ["cpu"], folder) as pool:
        results = list(pool.each(alter, distinct.values()))
    bad = [(distinct[each.sha256], each.cause) for each in results if isinstance(each, VideoError)]
    if bad:
        raise bad_videos_error(bad, len(videos), "A diagnosis needs all test videos.")
    altered = dict(each for each in results if not isinstance(each, VideoError))
    return [altered[video.sha256] for video in videos]
