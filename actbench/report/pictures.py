"""A clip and its flow, as six panels."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.opencv import cv2
from actbench._utils.progress import Reporter
from actbench.datasets.dataset import PreparedVideo
from actbench.errors import InputError, VideoError
from actbench.flow.encodings import XY, MagnitudeOrientation
from actbench.representations.frames import SHORT_SIDE_PX
from actbench.video.decoder import Decoder

SUFFIXES = (".gif", ".jpeg", ".jpg", ".png")
_PANEL_PX = (400, 300)  # the box that a panel fills
_MIN_WIDTH_PX, _TITLE_PX, _GAP_PX, _WHEEL_PX = 220, 24, 6, 44
_FRAME_MS = 70


def colour_wheel(flow: Floats, bound_px: float) -> Bytes:
    """RGB. Hue is the direction, with red for right, and saturation the speed."""
    x, y = flow[..., 0], flow[..., 1]
    hue, saturation = np.degrees(np.arctan2(y, x)) % 360, np.minimum(np.hypot(x, y) / bound_px, 1)
    hsv = np.stack([hue, saturation, np.ones_like(hue)], axis=-1).astype(np.float32)
    return np.asarray(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) + 0.5, np.uint8)


def _legend() -> Image.Image:
    steps = np.linspace(-1, 1, _WHEEL_PX, dtype=np.float32)
    flow = np.stack(np.meshgrid(steps, steps), axis=-1)
    inside = 255 * (np.linalg.norm(flow, axis=-1) <= 1)
    return Image.fromarray(np.dstack([colour_wheel(flow, 1), inside.astype(np.uint8)]))


def _panels(frame: Bytes | None, flow: Floats, index: int, bound: float) -> dict[str, Bytes]:
    xy = XY(bound).encode(flow)
    speed = np.minimum(np.linalg.norm(flow, axis=-1) / bound, 1)
    blank = np.full(flow.shape[:2], 200, np.uint8)
    return {
        f"frame {index}" + " (no video file)" * (frame is None): blank if frame is None else frame,
        f"flow, up to {bound:g} px": colour_wheel(flow, bound),
        f"x, white is {bound:g} px right": xy[..., 0],
        f"y, white is {bound:g} px down": xy[..., 1],
        f"magnitude, 0 to {bound:g} px": (255 * speed).astype(np.uint8),
        "orientation, -180° to 180°": MagnitudeOrientation().encode(flow)[..., 1],
    }


def draw(frame: Bytes | None, flow: Floats, index: int, bound_px: float) -> Image.Image:
    """Columns: the frame over its colour-wheel flow, x over y, and magnitude over orientation."""
    zoom = min(_PANEL_PX[0] / flow.shape[1], _PANEL_PX[1] / flow.shape[0])
    width, height = (max(round(zoom * side), 1) for side in flow.shape[1::-1])
    across, down = max(width, _MIN_WIDTH_PX) + _GAP_PX, height + _TITLE_PX
    page = Image.new("RGB", (3 * across + _GAP_PX, 2 * down + _GAP_PX), (32, 32, 32))
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(14)
    for number, (title, pixels) in enumerate(_panels(frame, flow, index, bound_px).items()):
        left, top = _GAP_PX + number // 2 * across, number % 2 * down
        pen.text((left, top + 5), title, font=font, fill="white")
        # Nearest pixels, as blending would invent angles across the seam.
        method = Image.Resampling.NEAREST if number == 5 else Image.Resampling.BICUBIC
        page.paste(Image.fromarray(pixels).resize((width, height), method), (left, top + _TITLE_PX))
    if min(width, height) > 2 * _WHEEL_PX:
        page.paste(legend := _legend(), (_GAP_PX + 4, 2 * down - _WHEEL_PX - 4), legend)
    return page


def _frames(video: PreparedVideo, start: int, stop: int, reporter: Reporter) -> list[Bytes | None]:
    try:
        video.check_unchanged()
    except VideoError as error:
        reporter.note(f"{error} Only its flow is shown.")
        return [None] * (stop - start)
    with Decoder() as decoder:
        return list(islice(decoder.frames(video.path, False, SHORT_SIDE_PX, stop), start, None))


def _bound_px(flows: Iterable[Floats]) -> float:
    """One scale for all the frames shown, which a few wild pixels do not set."""
    speeds = [np.percentile(np.linalg.norm(flow, axis=-1), 99) for flow in flows]
    return max(float(f"{np.percentile(speeds, 90):.2g}"), 1.0)


def save_picture(
    video: PreparedVideo, out: Path, start: int | None, max_frames: int, reporter: Reporter
) -> None:
    """A GIF runs from `start`, by default 0. A still is of `start`, by default the middle."""
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"A picture's name ends in {', '.join(SUFFIXES)}, unlike {out}.")
    moving, pairs = out.suffix.lower() == ".gif", video.frames - 1
    if start is None:
        start = 0 if moving else pairs // 2
    if start >= pairs:
        raise InputError(f"{video.id} has flow for frames 0 to {pairs - 1}, not {start}.")
    stop = min(start + max_frames, pairs) if moving else start + 1
    flows, frames = video.flow(start, stop), _frames(video, start, stop, reporter)
    bound_px = _bound_px(flows)
    pages: Iterator[Image.Image] = (
        draw(frame, flow, index, bound_px)
        for index, frame, flow in zip(range(start, stop), frames, flows, strict=True)
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    if moving:
        next(pages).save(out, save_all=True, append_images=pages, duration=_FRAME_MS, loop=0)
    else:
        next(pages).save(out, quality=95)
    if moving and stop < pairs:
        reporter.note(f"It shows frames {start} to {stop - 1} of {pairs}. See --frame and --count.")
