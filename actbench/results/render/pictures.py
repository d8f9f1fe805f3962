"""A clip and its flow, as six panels."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.progress import Reporter
from actbench.errors import InputError
from actbench.flow.colours import colour_wheel
from actbench.flow.encodings import XY, MagnitudeOrientation
from actbench.results.render.shown_clips import ShownClip

SUFFIXES = (".gif", ".jpeg", ".jpg", ".png")
_PANEL_PX = (400, 300)  # the box that a panel fills
_MIN_WIDTH_PX = 220
_TITLE_PX = 24
_GAP_PX = 6
_WHEEL_PX = 44
_FRAME_MS = 70


def _legend() -> Image.Image:
    """Return the colour wheel as a disc, with transparent corners."""
    steps = np.linspace(-1, 1, _WHEEL_PX, dtype=np.float32)
    flow = np.stack(np.meshgrid(steps, steps), axis=-1)
    inside = 255 * (np.linalg.norm(flow, axis=-1) <= 1)
    return Image.fromarray(np.dstack([colour_wheel(flow, 1), inside.astype(np.uint8)]))


def _panels(frame: Bytes | None, flow: Floats, index: int, bound: float) -> dict[str, Bytes]:
    """Return the six panels by title."""
    xy = XY(bound).encode(flow)
    speed = np.minimum(np.linalg.norm(flow, axis=-1) / bound, 1)
    title = f"frame {index}"
    if frame is None:
        title += " (no video file)"
        frame = np.full(flow.shape[:2], 200, np.uint8)
    return {
        title: frame,
        f"flow, up to {bound:g} px": colour_wheel(flow, bound),
        f"x, white is {bound:g} px right": xy[..., 0],
        f"y, white is {bound:g} px down": xy[..., 1],
        f"magnitude, 0 to {bound:g} px": (255 * speed).astype(np.uint8),
        "orientation, -180° to 180°": MagnitudeOrientation().encode(flow)[..., 1],
    }


def draw(frame: Bytes | None, flow: Floats, index: int, bound_px: float) -> Image.Image:
    """Draw three columns: the frame over its flow, x over y, and magnitude over orientation."""
    zoom = min(_PANEL_PX[0] / flow.shape[1], _PANEL_PX[1] / flow.shape[0])
    width = max(round(zoom * flow.shape[1]), 1)
    height = max(round(zoom * flow.shape[0]), 1)
    cell_width = max(width, _MIN_WIDTH_PX) + _GAP_PX
    cell_height = height + _TITLE_PX
    page = Image.new("RGB", (3 * cell_width + _GAP_PX, 2 * cell_height + _GAP_PX), (32, 32, 32))
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(14)
    for number, (title, pixels) in enumerate(_panels(frame, flow, index, bound_px).items()):
        left = _GAP_PX + number // 2 * cell_width
        top = number % 2 * cell_height
        pen.text((left, top + 5), title, font=font, fill="white")
        # Nearest pixels, as blending would invent angles across the seam.
        method = Image.Resampling.NEAREST if number == 5 else Image.Resampling.BICUBIC
        page.paste(Image.fromarray(pixels).resize((width, height), method), (left, top + _TITLE_PX))
    if min(width, height) > 2 * _WHEEL_PX:
        legend = _legend()
        page.paste(legend, (_GAP_PX + 4, 2 * cell_height - _WHEEL_PX - 4), legend)
    return page


def _bound_px(flows: Iterable[Floats]) -> float:
    """Return one scale for all the frames shown, which a few wild pixels do not set."""
    speeds = [np.percentile(np.linalg.norm(flow, axis=-1), 99) for flow in flows]
    return max(float(f"{np.percentile(speeds, 90):.2g}"), 1.0)


def save_picture(
    clip: ShownClip, out: Path, start: int | None, max_frames: int, reporter: Reporter
) -> None:
    """Save a clip's panels as a GIF or a still, by the suffix of `out`.

    A GIF runs from `start`, by default 0. A still is of `start`, by default the middle.
    """
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"A picture's name ends in {', '.join(SUFFIXES)}, unlike {out}.")
    is_gif = out.suffix.lower() == ".gif"
    pairs = clip.frames - 1
    if start is None:
        start = 0 if is_gif else pairs // 2
    if start >= pairs:
        raise InputError(f"{clip.name} has flow for frames 0 to {pairs - 1}, not {start}.")
    stop = min(start + max_frames, pairs) if is_gif else start + 1
    frames, flows = clip.read(start, stop, reporter)
    bound_px = _bound_px(flows)
    pages: Iterator[Image.Image] = (
        draw(frame, flow, index, bound_px)
        for index, frame, flow in zip(range(start, stop), frames, flows, strict=True)
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    if is_gif:
        next(pages).save(out, save_all=True, append_images=pages, duration=_FRAME_MS, loop=0)
    else:
        next(pages).save(out, quality=95)
    if is_gif and stop < pairs:
        reporter.note(
            f"The picture shows frames {start} to {stop - 1} of {pairs}. See --frame and --count."
        )
