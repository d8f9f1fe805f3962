"""Where to look for a test video's duplicate: among training videos of its view that move alike."""

from collections.abc import Iterator

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.features.similarity import (
    MIRROR_PROOF,
    cosines,
    neighbourhoods,
    quantised,
    scene_similarity,
)

_MIN_LIKENESS = 0.9  # low enough for the view of a cropped copy
_EXACT_VIDEOS = 16_384  # up to which every pair is compared
_BLOCK_VIDEOS = 64
_MOMENTS = 16
_MATCHED_MOMENTS = 4  # few, as a trimmed copy lacks the others
_MOMENT_FRAMES = 3
_MOMENT_SIZE_PX = (12, 8)  # so coarse that a crop moves it little
_MIN_MOMENT_NORM = 5.0  # so that noise is not blown up
_SHORTLIST = 5


def _rows(descriptors: Array) -> Array:
    return descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float32)


def alike_views(scenes: Array, is_test: Array, labels: Array) -> Iterator[tuple[int, Array, Array]]:
    """Yield a test video's index, those of training videos with a frame like its, and how alike.

    `scenes` has `describe_scenes` of each video. In a set that is too large to compare every pair,
    labels say where to look harder, and a test video may come several times.
    """
    places = scenes[..., MIRROR_PROOF].mean(axis=1, dtype=np.float32)
    for members in neighbourhoods(places, labels, _EXACT_VIDEOS):
        tested = members[is_test[members]]
        trained = members[~is_test[members]]
        training = _rows(scenes[trained])
        for start in range(0, len(tested), _BLOCK_VIDEOS):
            block = tested[start : start + _BLOCK_VIDEOS]
            frames = scene_similarity(_rows(scenes[block]), training)
            shape = (len(block), scenes.shape[1], len(trained), scenes.shape[1])
            for test, likeness in zip(block, frames.reshape(shape).max(axis=(1, 3)), strict=True):
                is_alike = likeness >= _MIN_LIKENESS
                if is_alike.any():
                    yield int(test), trained[is_alike], likeness[is_alike]


def describe_moments(frames: Array) -> Array:
    """Return int8 (16, 8, 12): the greatest change in each sixteenth of a clip's miniatures."""
    coarse = np.stack(
        [
            cv2.resize(f.astype(np.float32), _MOMENT_SIZE_PX, interpolation=cv2.INTER_AREA)
            for f in frames
        ]
    )
    later = np.minimum(np.arange(len(frames)) + _MOMENT_FRAMES, len(frames) - 1)
    changes = (coarse[later] - coarse).reshape(len(frames), -1)
    sizes = np.linalg.norm(changes, axis=1)
    parts = np.array_split(np.arange(len(frames)), _MOMENTS)
    peaks = [part[sizes[part].argmax()] if len(part) else -1 for part in parts]
    return quantised(changes[peaks], _MIN_MOMENT_NORM).reshape(_MOMENTS, *coarse.shape[1:])


def shortlist(moments: Array, others: Array, likeness: Array) -> list[int]:
    """Return which few of the videos with a video's view are worth comparing frame by frame.

    They are those that move most like it, in order, and then the one that looks most like it.
    """
    views = np.stack([moments, moments[..., ::-1]]).reshape(2, _MOMENTS, -1)
    products = cosines(_rows(views), _rows(others.reshape(len(others), _MOMENTS, -1)))
    closest = products.reshape(2, _MOMENTS, len(others), _MOMENTS).max(axis=3)
    motion = np.sort(closest, axis=1)[:, -_MATCHED_MOMENTS:].sum(axis=1).max(axis=0)
    by_motion = np.argsort(-motion, kind="stable")[:_SHORTLIST].tolist()
    return [*by_motion, int(likeness.argmax())]
