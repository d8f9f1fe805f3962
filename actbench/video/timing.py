"""When each frame of a stream is shown, and the rate that those times make."""

from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer

from actbench._utils.arrays import Array

MICROSECONDS = 1_000_000  # in a second. Every time here is a whole number of them
BROADCAST_FORMATS = ("mpeg", "mpegts")  # they have no header, and can start or stop anywhere
MAX_REAL_FPS = 500  # past it, a header gives a browser's clock and no rate

_FALLBACK_FPS = 25
_MAX_BROADCAST_GAP_S = 10  # a longer one is a new clock, as where two recordings were joined
_MAX_CODEC_DELAY_US = 250_000
_USUAL_SPREAD = 0.25  # an interval that is further than this from the median is irregular
_HEADER_TOLERANCE = 0.02
_COMMON_RATES = (10, 12, 12.5, 15, 20, 24000 / 1001, 24, 25, 30000 / 1001, 30, 48, 50)


def to_milliseconds(microseconds: int) -> int:
    """Return the nearest millisecond, which is all that many containers and users record."""
    return (microseconds + 500) // 1000


class Clock:
    """Gives the times of one stream's packets and frames, during one pass over it."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        container_format = container.format.name.partition(",")[0]
        self._is_broadcast = container_format in BROADCAST_FORMATS
        self._has_pts = container_format != "avi"  # which stores only the order of decoding
        self._tick_s = stream.time_base or Fraction(1, _FALLBACK_FPS)
        rates = (stream.guessed_rate, stream.average_rate)
        self.header_rates = [float(rate) for rate in rates if rate and rate <= MAX_REAL_FPS]
        self._step_us = round(MICROSECONDS / next(iter(self.header_rates), _FALLBACK_FPS))
        self._container_start_us = container.start_time
        self._last_dts: int | None = None
        self._shift = 0
        self._last_us: int | None = None

    def _to_microseconds(self, ticks: int) -> int:
        return round(ticks * self._tick_s * MICROSECONDS)

    def mend(self, packet: "av.Packet[av.VideoStream]") -> None:
        """Shift a broadcast's packet, so that time goes on where its clock starts again."""
        if not self._is_broadcast:
            return
        if packet.dts is not None:
            if self._last_dts is not None:
                gap = packet.dts + self._shift - self._last_dts
                if not -1 < gap * self._tick_s < _MAX_BROADCAST_GAP_S or (
                    gap < 0 and packet.is_keyframe
                ):
                    self._shift += round(self._step_us / MICROSECONDS / self._tick_s) - gap
            packet.dts += self._shift
            self._last_dts = packet.dts
        if packet.pts is not None:
            packet.pts += self._shift

    def frame_time(self, frame: av.VideoFrame) -> int:
        """Return the time of the next frame, which is always later than the last one's."""
        ticks = frame.pts if self._has_pts else frame.dts
        if self._last_us is None:
            self._last_us = self._to_microseconds(ticks or 0)
        elif ticks is None:
            self._last_us += self._step_us
        else:
            self._last_us = max(self._to_microseconds(ticks), self._last_us + 1)
        return self._last_us

    def origin(self, first_frame_us: int) -> int:
        """Return what a player calls 0: the first frame, unless the sound starts well before."""
        start = self._container_start_us
        if self._has_pts and start is not None and first_frame_us - start > _MAX_CODEC_DELAY_US:
            return start
        return first_frame_us

    def packet_times(
        self, packets: Iterable["av.Packet[av.VideoStream]"], first_frame_us: int
    ) -> tuple[Array, int]:
        """Return the sorted times of the packets that are shown, and when the last one ends."""
        times: list[int] = []
        latest = (first_frame_us, first_frame_us)
        for packet in packets:
            self.mend(packet)
            ticks = packet.pts if self._has_pts else packet.dts
            if packet.is_discard:
                continue
            if ticks is None:
                times.append(latest[0] + self._step_us)
            else:
                times.append(self._to_microseconds(ticks))
            latest = max(
                latest, (times[-1], times[-1] + self._to_microseconds(packet.duration or 0))
            )
        ordered = np.sort(np.array(times or [first_frame_us]))
        if self._has_pts:  # a broadcast starts with packets that cannot be decoded
            return ordered[ordered >= min(first_frame_us, ordered[-1])], latest[1]
        delay = first_frame_us - int(ordered[0])
        return ordered + delay, latest[1] + delay


def rounded_rate(times_us: Array) -> float | None:
    """Return the common, steady rate that gives these times when it is rounded to a coarse clock.

    25 frames a second in an AVI file of 30, as in JHMDB, skip every sixth tick and move evenly.
    """
    intervals = np.diff(times_us)
    if not len(intervals):
        return None
    tick = np.ptp(intervals)
    if not _USUAL_SPREAD < tick / max(intervals.min(), 1) < 1 + _USUAL_SPREAD:
        return None
    short = np.sum(intervals < intervals.min() + tick / 10)
    long = np.sum(intervals > intervals.max() - tick / 10)
    if short + long < len(intervals) or min(short, long) < 2:
        return None

    def drift(rate: float) -> float:
        return float(np.ptp(times_us - np.arange(len(times_us)) * MICROSECONDS / rate))

    best = min(_COMMON_RATES, key=drift)
    return best if drift(best) < tick else None


def usual_rate(times_us: Array, header_rates: Iterable[float]) -> tuple[float | None, bool]:
    """Return the rate at which most frames follow each other, and whether nearly all do.

    Timestamps are rounded, so a header's rate is taken where it agrees with them.
    """
    intervals = np.diff(np.unique(times_us))
    if not len(intervals):
        return None, True
    median = np.sort(intervals)[(len(intervals) - 1) // 2]
    usual = intervals[np.abs(intervals - median) <= _USUAL_SPREAD * median]
    measured = float(MICROSECONDS / usual.mean())
    tolerance = max(_HEADER_TOLERANCE, 1000 / usual.sum())
    agreeing = (rate for rate in header_rates if abs(rate / measured - 1) <= tolerance)
    is_steady = len(intervals) - len(usual) <= max(2, len(intervals) / 20)
    return next(agreeing, float(f"{measured:.4g}")), is_steady
