"""Turns the files that a user wants labelled into clips like those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.progress import Reporter, pluralise
from actbench.cache.builder import build
from actbench.cache.store import Cache
from actbench.datasets.manifest import Video, find_manifest
from actbench.datasets.rates import at_rate, commonest_rate, published_rate, surveyed
from actbench.errors import InputError, VideoError
from actbench.representations.flow import FrameCount
from actbench.runs.record import Record
from actbench.video.clip import ClipSpec, Segment, VideoMetadata
from actbench.video.decoder import Decoder
from actbench.video.frame_folder import hash_video, video_stamp
from actbench.workspace import Workspace

MAX_WINDOWS = 100_000  # of one video
_MAX_SECONDS = 10**6
_MAX_SURVEYED = 100  # of an earlier release's dataset, to find its rate


@dataclass(frozen=True)
class Windows:
    """A window that slides along a video."""

    length_ms: int
    stride_ms: int

    @classmethod
    def of(cls, window: float | None, stride: float | None) -> "Windows | None":
        """Return the windows of that many seconds, which by default follow each other."""
        if window is None:
            if stride is not None:
                raise InputError("--stride needs --window.")
            return None
        stride = window if stride is None else stride
        for name, seconds in (("--window", window), ("--stride", stride)):
            if not 0.001 <= seconds <= _MAX_SECONDS:
                raise InputError(f"{name} takes 0.001 to {_MAX_SECONDS:,} seconds, not {seconds}.")
        return cls(round(1000 * window), round(1000 * stride))

    def along(self, path: Path, survey: VideoMetadata) -> list[Segment]:
        """Return a video's windows. If they would leave out its end, a last one ends there."""
        if survey.fps is None:
            raise VideoError(
                path, "it has no frame rate, so a window of seconds cannot slide on it"
            )
        last = max(survey.duration_ms - self.length_ms, 0)
        if last // self.stride_ms >= MAX_WINDOWS:
            raise VideoError(
                path, f"it passes the limit of {MAX_WINDOWS:,} windows. Raise --stride"
            )
        starts = list(range(0, last + 1, self.stride_ms))
        if self.stride_ms <= self.length_ms and last - starts[-1] > 500 / survey.fps:
            starts.append(last)
        ends = (min(start + self.length_ms, survey.duration_ms) for start in starts)
        return [Segment(start, end, "ms") for start, end in zip(starts, ends, strict=True)]


def _trained_on(
    workspace: Workspace, record: Record, reporter: Reporter
) -> tuple[float | None, bool]:
    """Return the frame rate of a run's videos, and whether new ones keep their true shapes."""
    if record.true_shapes:
        return record.fps, True
    manifest = find_manifest(workspace, record.config.dataset)
    if manifest and not manifest.own:
        return published_rate(manifest), True
    # An earlier release took every frame, and stretched it to 340x256.
    videos = manifest.videos[:: len(manifest.videos) // _MAX_SURVEYED + 1] if manifest else ()
    sample = surveyed(videos, Reporter())
    if not any(video.survey for video in sample):
        reporter.note(
            f"This run does not record its frame rate, and the videos of {record.config.dataset}"
            " cannot be read to find it. New videos are taken at their own rates."
        )
        return None, False
    return commonest_rate(sample), not any(video.aspect for video in sample)


def _whole_videos(paths: Sequence[Path]) -> list[Video]:
    with Decoder() as decoder:
        surveys = [decoder.survey(path) for path in paths]
    return [
        Video(str(path), 0, "", path, hash_video(path), video_stamp(path), survey=survey)
        for path, survey in zip(paths, surveys, strict=True)
    ]


def new_clips(
    workspace: Workspace,
    record: Record,
    paths: Sequence[Path],
    windows: Windows | None,
    cache: Cache,
    reporter: Reporter,
) -> list[Video]:
    """Return a clip for each file or each of its windows, at the rate of the run's videos."""
    fps, true_shapes = _trained_on(workspace, record, reporter)
    clips = []
    for video in _whole_videos(paths):
        assert video.survey
        segments = windows.along(video.path, video.survey) if windows else [None]
        clips += [at_rate(video.read_as(ClipSpec(segment)), fps) for segment in segments]
    resampled = {clip.path for clip in clips if clip.reading.fps}
    if resampled:
        count = pluralise(len(resampled), "video")
        reporter.note(f"Resampling {count} to the model's {fps:.4g} frames a second.")
    for clip, cause in build(cache, [FrameCount()], clips, reporter if windows else Reporter()):
        where = f"in the window {clip.reading.segment}, " if windows else ""
        raise VideoError(clip.path, where + cause)
    return [
        replace(
            clip,
            frames=int(cache.read(FrameCount(), clip.sha256).item()),
            survey=clip.survey if true_shapes else None,
        )
        for clip in clips
    ]
