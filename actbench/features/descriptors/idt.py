"""Improved dense trajectories (Wang and Schmid, 2013): the camera's motion is taken out."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.features.trajectories import trajectory_descriptor

_KEYPOINTS, _CORNERS, _MAX_SHIFT_PX = 400, 1000, 25
_MIN_MATCHES, _MIN_INLIERS, _RANSAC_PX = 50, 25, 1.0
_NO_MATCHES = np.empty((0, 2, 2), np.float32)


def _keypoint_matches(first: Any, second: Any) -> Array:
    """(matches, frame, x and y), of two frames' ORB keypoints and descriptors."""
    if not len(first[0]) or not len(second[0]):
        return _NO_MATCHES
    found = cv2.BFMatcher(cv2.NORM_HAMMING).match(first[1], second[1])
    pairs = np.array(
        [(first[0][m.queryIdx].pt, second[0][m.trainIdx].pt) for m in found], np.float32
    )
    return np.asarray(pairs[np.abs(pairs[:, 1] - pairs[:, 0]).max(axis=1) <= _MAX_SHIFT_PX])


def _flow_matches(frame: Array, flow: Array) -> Array:
    if (corners := cv2.goodFeaturesToTrack(frame, _CORNERS, 0.001, 3)) is None:
        return _NO_MATCHES
    x, y = (points := corners.reshape(-1, 2)).astype(int).T
    return np.stack([points, points + flow[y, x]], axis=1)


def _remaining(flow: Array, matches: Array) -> Array:
    """The flow to the second frame, once that is warped back by the camera's homography."""
    if len(matches) < _MIN_MATCHES:
        return flow
    backwards, inliers = cv2.findHomography(matches[:, 1], matches[:, 0], cv2.RANSAC, _RANSAC_PX)
    if backwards is None or inliers.sum() < _MIN_INLIERS:
        return flow
    grid = cv2.merge(
        np.meshgrid(*(np.arange(side, dtype=np.float32) for side in flow.shape[1::-1]))
    )
    return np.asarray(cv2.perspectiveTransform(grid + flow, backwards) - grid)


def _without_camera(frames: Iterator[Array], flows: Iterator[Array]) -> Iterator[Array]:
    orb = cv2.ORB.create(_KEYPOINTS, nlevels=2)
    seen = ((frame, orb.detectAndCompute(frame, None)) for frame in frames)
    for ((frame, first), (_, second)), flow in zip(pairwise(seen), flows, strict=False):
        matches = [_keypoint_matches(first, second), _flow_matches(frame, flow)]
        yield _remaining(flow, np.concatenate(matches))


DESCRIPTOR = trajectory_descriptor(_without_camera)
