"""A generated dataset of real video files, whose classes differ only in motion.

A scene (its textures, its disc and its length) is filmed once for each class, so neither
appearance nor duration says anything. Every class is its own mirror image, as real actions are.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array, Bytes
from actbench._utils.opencv import cv2
from actbench.datasets.manifest import Manifest, Split, find_manifest
from actbench.datasets.official import Lists
from actbench.errors import ActbenchError, InputError, option
from actbench.workspace import Workspace

NAME = "demo"
DEMO_FPS = 25
_MARK = ".actbench-demo"  # shows whose the folder is until the manifest is saved
_SCENES = 12
SPLIT_COUNT = 3
_WIDTH = 96
_HEIGHT = 72

# At time t from the clip's middle, and for a side of +1 or -1: (x, y, zoom, degrees turned).
_MOTIONS: dict[str, Callable[[float, int], tuple[float, float, float, float]]] = {
    "approach": lambda t, side: (0, 0, 1.05**t, 0),
    "bounce": lambda t, side: (0, 2 * side * math.sin(t), 1, 0),
    "fall": lambda t, side: (0, 1.2 * t, 1, 0),
    "recede": lambda t, side: (0, 0, 1.05**-t, 0),
    "rise": lambda t, side: (0, -1.2 * t, 1, 0),
    "shake": lambda t, side: (2 * side * math.sin(t), 0, 1, 0),
    "slide": lambda t, side: (1.2 * side * t, 0, 1, 0),
    "spin": lambda t, side: (0, 0, 1, 5 * side * t),
}


def _texture(random: np.random.Generator) -> Array:
    return cv2.resize(random.integers(0, 256, (18, 24, 3), np.uint8), (_WIDTH, _HEIGHT))


def film(scene: int, motion: str, fps: float = DEMO_FPS) -> Iterator[Bytes]:
    """Yield the frames of a painted disc that moves in front of the scene's wall."""
    random = np.random.default_rng(scene)
    wall = _texture(random)
    paint = _texture(random)
    centre = (
        _WIDTH // 2 + int(random.integers(-12, 13)),
        _HEIGHT // 2 + int(random.integers(-6, 7)),
    )
    disc = np.zeros((_HEIGHT, _WIDTH), np.float32)
    cv2.circle(disc, centre, int(random.integers(14, 22)), (1,), thickness=-1)
    frames = int(random.integers(13, 21))
    speed = random.uniform(0.7, 1.3)
    for frame in np.arange(0, frames, DEMO_FPS / fps).tolist():
        x, y, zoom, degrees = _MOTIONS[motion]((frame - frames / 2) * speed, (-1) ** scene)
        pose = cv2.getRotationMatrix2D(centre, degrees, zoom) + np.array([[0, 0, x], [0, 0, y]])
        cover = cv2.warpAffine(disc, pose, (_WIDTH, _HEIGHT))[..., None]
        picture = cover * cv2.warpAffine(paint, pose, (_WIDTH, _HEIGHT)) + (1 - cover) * wall
        yield np.clip(picture + random.normal(0, 2, picture.shape), 0, 255).astype(np.uint8)


def _write_video(path: Path, frames: Iterator[Bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"MJPG"), DEMO_FPS, (_WIDTH, _HEIGHT)
    )
    if not writer.isOpened():
        raise ActbenchError(
            f"OpenCV cannot write {path}. Choose another folder with {option('home')}."
        )
    for frame in frames:
        writer.write(frame)
    writer.release()


def demo_folder(workspace: Workspace) -> Path:
    """Return where the videos go, or raise if that would be over the user's own."""
    folder = workspace.root / "videos" / NAME
    manifest = find_manifest(workspace, NAME)
    remedy = f"Give the demo another workspace with {option('home')}."
    if manifest and not manifest.generated:
        raise InputError(f"{workspace.root} has a dataset of your own named {NAME}. {remedy}")
    is_ours = manifest is not None or (folder / _MARK).exists()
    if not is_ours and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not actbench's. {remedy}")
    return folder


def generate_demo(folder: Path) -> Manifest:
    """Write the videos, and return their first manifest. They are split three ways by scene."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    scenes = {f"{motion}/scene{scene:02}": scene for motion in _MOTIONS for scene in range(_SCENES)}
    paths = {video_id: folder / f"{video_id}.avi" for video_id in scenes}
    for video_id, scene in scenes.items():
        _write_video(paths[video_id], film(scene, video_id.partition("/")[0]))
    splits = tuple(
        Split(
            train=tuple(video_id for video_id, scene in scenes.items() if scene % SPLIT_COUNT != k),
            test=tuple(video_id for video_id, scene in scenes.items() if scene % SPLIT_COUNT == k),
        )
        for k in range(SPLIT_COUNT)
    )
    groups = {video_id: f"scene{scene:02}" for video_id, scene in scenes.items()}
    lists = Lists(tuple(_MOTIONS), groups, splits, paths)
    return replace(lists.manifest(NAME, [folder]), generated=True)
