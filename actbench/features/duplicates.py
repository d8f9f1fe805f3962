"""The near-duplicates of test videos among training videos, from their signatures."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from actbench._utils.arrays import Array
from actbench.features.similarity import (
    COPY_THRESHOLD,
    MIRROR_PROOF,
    cosines,
    describe_motion,
    describe_scenes,
    neighbourhoods,
    scene_similarity,
)

# Chosen on every second class of JHMDB. `nox -s benchmark -- duplicates` reports on the others.
_THRESHOLD = 0.93
_EXACT_VIDEOS = 16_384  # up to which every pair is compared
_BLOCK_VIDEOS = 64
# A view that this many training videos have, or this share of them, is a fixed camera's.
_COMMON_VIEW_VIDEOS = 26
_COMMON_VIEW_SHARE = 0.25
_MIN_COMMON_VIEW_VIDEOS = 4


@dataclass(frozen=True)
class Descriptors:
    """Some videos' descriptors, as int8."""

    scenes: Array  # (videos, frames, width)
    motions: Array  # (videos, 2, width): as it is, and mirrored

    @classmethod
    def of(cls, signatures: Iterable[Array]) -> "Descriptors":
        scenes = []
        motions = []
        for signature in signatures:
            scenes.append(describe_scenes(signature))
            views = (signature, np.ascontiguousarray(signature[:, :, ::-1]))
            motions.append(np.concatenate([describe_motion(view) for view in views]))
        return cls(np.stack(scenes), np.stack(motions))

    def __getitem__(self, indices: Array) -> "Descriptors":
        return Descriptors(self.scenes[indices], self.motions[indices])


def _rows(descriptors: Array) -> Array:
    return descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float32)


def _likeness(test: Descriptors, train: Descriptors, common_view: float) -> Array:
    """Return (test, train): how alike two videos' closest frames are, or 0 for no duplicates."""
    frames = scene_similarity(_rows(test.scenes), _rows(train.scenes))
    shape = (*test.scenes.shape[:2], *train.scenes.shape[:2])
    likeness: Array = frames.reshape(shape).max(axis=1).max(axis=2)
    likeness[likeness < _THRESHOLD] = 0
    # Where many videos share a view, only those that also move alike are copies.
    for row in np.flatnonzero(np.count_nonzero(likeness, axis=1) >= common_view):
        columns = np.flatnonzero(likeness[row])
        motion = cosines(_rows(test.motions[row]), _rows(train.motions[columns, 0])).max(axis=0)
        likeness[row, columns] = np.where(motion >= COPY_THRESHOLD, motion, 0)
    return likeness


def find_duplicates(videos: Descriptors, is_test: Array, labels: Array) -> tuple[Array, Array]:
    """Return the index of each test video's nearest duplicate in training, and their similarity.

    Both are (videos,), and the similarity is 0 where there is none. Labels only say where to look
    harder in a set that is too large to compare every pair.
    """
    nearest = np.zeros(len(is_test), int)
    similarity = np.zeros(len(is_test))
    share = max(_COMMON_VIEW_SHARE * np.count_nonzero(~is_test), _MIN_COMMON_VIEW_VIDEOS)
    common_view = min(_COMMON_VIEW_VIDEOS, share)
    places = videos.scenes[..., MIRROR_PROOF].mean(axis=1, dtype=np.float32)
    for members in neighbourhoods(places, labels, _EXACT_VIDEOS):
        tested = members[is_test[members]]
        trained = members[~is_test[members]]
        if not len(trained):
            continue
        training = videos[trained]
        for start in range(0, len(tested), _BLOCK_VIDEOS):
            block = tested[start : start + _BLOCK_VIDEOS]
            likeness = _likeness(videos[block], training, common_view)
            is_nearer = likeness.max(axis=1) > similarity[block]
            nearest[block[is_nearer]] = trained[likeness.argmax(axis=1)[is_nearer]]
            similarity[block[is_nearer]] = likeness.max(axis=1)[is_nearer]
    return nearest, similarity
