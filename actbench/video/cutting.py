"""Cuts any number of clips from one pass over a file. It never seeks, so ends are exact."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from actbench._utils.arrays import Array
from actbench.video.clip import ClipSpec
from actbench.video.reading import MAX_FRAMES
from actbench.video.resampling import Picture, Resampler
from actbench.video.timing import MICROSECONDS, to_milliseconds


@dataclass(frozen=True)
class ClipEnd:
    """Follows a clip's last frame."""

    fault: str = ""  # if the clip is not whole


class _Clip:
    """One reading, during the pass."""

    def __init__(self, number: int, reading: ClipSpec, only: Collection[int] | None) -> None:
        self.number = number
        self._only = None if only is None else frozenset(only)
        self.segment = reading.segment
        self.count = 0
        self._resampler = Resampler(reading.fps) if reading.fps else None
        self._source_fps = reading.source_fps

    def _position(self, index: int, time_us: int) -> int:
        assert self.segment
        return index if self.segment.unit == "frames" else to_milliseconds(time_us)

    def has_begun(self, index: int, time_us: int) -> bool:
        return not self.segment or self._position(index, time_us) >= self.segment.start

    def has_ended(self, index: int, time_us: int) -> bool:
        if self.count > MAX_FRAMES:
            return True
        return self.segment is not None and self._position(index, time_us) >= self.segment.end

    def frames(self, index: int, time_us: int, picture: Picture) -> Iterator[Array]:
        """Yield what the file's next frame adds to the clip."""
        if self._source_fps:
            time_us = round(index * MICROSECONDS / self._source_fps)
        for frame in self._resampler.push(time_us, picture) if self._resampler else [None]:
            self.count += 1
            if self.count > MAX_FRAMES:
                return
            if self._only is None or self.count - 1 in self._only:
                yield picture() if frame is None else frame

    def end(self, file_frames: int) -> ClipEnd:
        """Return its end, after that many of the file's frames."""
        if self.count > MAX_FRAMES:
            return ClipEnd(f"at the dataset's rate it passes the limit of {MAX_FRAMES:,} frames")
        if self.segment and self.segment.unit == "frames" and self.segment.end > file_frames:
            return ClipEnd(f"it ends past the file's {file_frames:,} frames")
        return ClipEnd()


def cut(
    frames: Iterator[tuple[int, Picture]],
    readings: Sequence[ClipSpec],
    only: Collection[int] | None = None,
) -> Iterator[tuple[int, Array | ClipEnd]]:
    """Yield each clip's frames and then its end, after the clip's place in `readings`.

    `frames` gives each frame's time in microseconds. It is read no further than the last clip's
    end, and a frame that is in no clip is never converted. All segments have one unit. `only`
    gives the numbers, within a clip, of the frames to yield.
    """
    clips = [_Clip(number, reading, only) for number, reading in enumerate(readings)]
    waiting = deque(sorted(clips, key=lambda clip: clip.segment.start if clip.segment else -1))
    running: list[_Clip] = []
    count = 0
    for index, (time_us, convert) in enumerate(frames):
        count += 1
        picture = cache(convert)
        while waiting and waiting[0].has_begun(index, time_us):
            running.append(waiting.popleft())
        for clip in list(running):
            if clip.has_ended(index, time_us):
                running.remove(clip)
                yield clip.number, clip.end(count)
            else:
                for frame in clip.frames(index, time_us, picture):
                    yield clip.number, frame
        if not waiting and not running:
            return
    for clip in (*running, *waiting):
        yield clip.number, clip.end(count)
