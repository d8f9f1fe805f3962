"""Finding source groups: how well on JHMDB, at what cost, and how that grows."""

import shutil
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

from actbench.cache.video import Video
from actbench.datasets.groups import find_groups
from actbench.datasets.official import find_official
from actbench.representations.thumbnails import FRAMES, HEIGHT, WIDTH
from actbench.workspace import Workspace
from tests.benchmarks.measuring import cpu_seconds, show
from tests.benchmarks.scale import UCF101_VIDEOS
from tests.helpers import prepare_from

COST_SAMPLE_STEP = 10


def _pairs(keys):
    return sum(size * (size - 1) // 2 for size in Counter(keys).values())


def _show_quality(title, groups, sources):
    """`groups` and `sources` are parallel lists."""
    cells = list(zip(groups, sources, strict=True))
    with_sibling = sum(size for size in Counter(sources).values() if size > 1)
    joined = sum(size for size in Counter(cells).values() if size > 1)
    show(f"{title}: % joined to a sibling", 100 * joined / with_sibling, least=65)
    show(f"{title}: % of joined pairs true", 100 * _pairs(cells) / _pairs(groups), least=85)
    show(f"{title}: clips in the largest group", max(Counter(groups).values()))


def _sources_crossing(manifest, source_of):
    folds = defaultdict(set)
    for number, split in enumerate(manifest.splits):
        for video_id in split.test:
            folds[source_of[video_id]].add(number)
    return sum(len(numbers) > 1 for numbers in folds.values())


def groups(data):
    """The truth is the official lists' source. Thresholds were chosen on every second class."""
    official = find_official("jhmdb", [data / "jhmdb"])
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        workspace = Workspace(root / "home")
        named = prepare_from(workspace, data / "jhmdb/videos", name="named", flow="none")
        crossing = _sources_crossing(named, official.groups)
        show("names kept: sources that cross a fold", crossing, most=0)
        show("names kept: groups", len({video.group for video in named.videos}))
        show("true sources", len(set(official.groups.values())))

        source_of = {}
        for video in named.videos:
            name = f"{named.classes[video.label]}/{video.sha256[:12]}"
            source_of[name] = official.groups[video.id]
            (root / "hidden" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(video.path, root / "hidden" / f"{name}.avi")
        hidden = prepare_from(workspace, root / "hidden", name="hidden", flow="none")
        for name in named.classes[::2]:
            shutil.rmtree(root / "hidden" / name)
        held_out = prepare_from(workspace, root / "hidden", name="held-out", flow="none")
        for title, manifest in (("all classes", hidden), ("held-out classes", held_out)):
            _show_quality(
                f"names hidden, {title}",
                groups=[video.group for video in manifest.videos],
                sources=[source_of[video.id] for video in manifest.videos],
            )
        largest = max(Counter(video.group for video in hidden.videos).values())
        show("names hidden: largest group, % of clips", 100 * largest / len(hidden.videos), most=3)


def groups_cost(data):
    """Flow is prepared with given groups. Without them, a second call does only the search."""
    paths = sorted((data / "jhmdb/videos").glob("*/*.avi"))[::COST_SAMPLE_STEP]
    rows = [f"{path.parent.name}/{path.name},{path.parent.name}" for path in paths]
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "home"))
        labels = Path(folder, "labels.csv")

        def cost(lines, workspace=workspace):
            labels.write_text("\n".join(lines), encoding="utf-8")
            start = cpu_seconds()
            prepare_from(workspace, data / "jhmdb/videos", labels=labels, workers=1)
            return cpu_seconds() - start

        grouped = ["video,label,group", *(f"{row},g{n}" for n, row in enumerate(rows))]
        cost(grouped[:2], Workspace(Path(folder, "warm")))  # compiling is no part of flow's cost
        flow = cost(grouped)
        search = cost(["video,label", *rows])
    show(f"{len(paths)} clips: CPU s of flow", flow)
    show(f"{len(paths)} clips: CPU s of signatures and search", search)
    show("finding groups, % of a prepare with flow", 100 * search / flow, most=10)


def _generated_signature(video):
    """Return noisy, slightly shifted views of a scene of random tints and shapes."""
    scene = np.random.default_rng(int(video.group))
    tints = scene.uniform(40, 215, 3) + scene.normal(0, 25, (2, 3, 3))
    size = (WIDTH + 2, HEIGHT)
    shapes = cv2.resize(scene.normal(0, 35, (8, 11)), size)
    picture = cv2.resize(tints, size) + shapes[..., None]
    clip = np.random.default_rng([1, int(video.id)])
    views = np.stack([picture[:, left : left + WIDTH] for left in clip.integers(0, 3, FRAMES)])
    return (views + clip.integers(-6, 7, views.shape)).clip(0, 255).astype(np.uint8)


def groups_growth(data):
    """Generated signatures, 4 a source, in 101 classes. The time to generate them is left out."""
    costs = []
    for count in (UCF101_VIDEOS, 10 * UCF101_VIDEOS):
        videos = [
            Video(str(n), n // 4 % 101, str(n // 4), Path("a.avi"), str(n), stamp=(0, 0))
            for n in range(count)
        ]
        generating = []

        def read(video, generating=generating):
            start = time.process_time()
            signature = _generated_signature(video)
            generating.append(time.process_time() - start)
            return signature

        start = time.process_time()
        found = find_groups(videos, read).groups
        costs.append((time.process_time() - start - sum(generating)) / count)
        title = f"{count:,} generated"
        show(f"{title}: CPU ms a video", 1000 * costs[-1])
        _show_quality(title, [found[v.id] for v in videos], [v.group for v in videos])
    show("cost a video at 10 times the videos, as a ratio", costs[1] / costs[0], most=1.5)
