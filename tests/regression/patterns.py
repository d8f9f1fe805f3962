"""A generated dataset for the methods that cannot tell the demo's classes apart.

The demo's classes differ only in motion. These differ in their pattern, in where the picture
flickers, in the length of their clips, and in how many clips they have.
"""

import numpy as np

from actbench._utils.progress import Reporter
from actbench.datasets.official import Lists
from actbench.datasets.prepare import Options, Preparation
from actbench.plugin import Split
from tests.helpers import write_video

CLIP_COUNTS = {"checks": 12, "columns": 20, "rows": 12}
SIDE_PX = 48


def _frames(name, rng):
    label = list(CLIP_COUNTS).index(name)
    y, x = (np.mgrid[:SIDE_PX, :SIDE_PX] + rng.integers(12)) // rng.integers(5, 8)
    is_light = {"checks": x + y, "columns": x, "rows": y}[name] % 2 == 1
    picture = np.where(is_light[..., None], rng.uniform(150, 220, 3), rng.uniform(30, 100, 3))
    flickering_rows = slice(label * SIDE_PX // 3, (label + 1) * SIDE_PX // 3)
    for _ in range(6 + 3 * label + rng.integers(3)):
        frame = picture + rng.normal(0, 2, picture.shape)
        frame[flickering_rows] += rng.uniform(-20, 20)
        yield frame.clip(0, 255).astype(np.uint8)


def prepare_as_published(workspace, folder, name, **options):
    """Prepare a folder a class with no regard to rates or shapes. Every second video is tested."""
    paths = {f"{path.parent.name}/{path.stem}": path for path in sorted(folder.glob("*/*.avi"))}
    ids = tuple(paths)
    classes = tuple(sorted({path.parent.name for path in paths.values()}))
    lists = Lists(classes, dict(zip(ids, ids, strict=True)), (Split(ids[::2], ids[1::2]),), paths)
    listed = lists.manifest(name, [folder])
    Preparation(workspace, listed, None, Options(device="cpu", **options), Reporter()).finish()


def generate_patterns(folder):
    """Write the videos below `folder`."""
    rng = np.random.default_rng(0)
    for name, count in CLIP_COUNTS.items():
        for number in range(count):
            write_video(folder / name / f"{number:02}.avi", list(_frames(name, rng)))
    return folder
