"""Improved dense trajectories (Wang and Schmid, 2013): the camera's motion is taken out."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.opencv import cv2
from actbench.features.trajectories import trajectory_descriptor

_KEYPOINTS = 400
_CORNERS = 1000
_MAX_SHIFT_PX = 25
_MIN_MATCHES = 50
_MIN_INLIERS = 25
_RANSAC_PX = 1.0
_NO_MATCHES = np.empty((0, 2, 2), np.float32)


def _keypoint_matches(first: Any, second: Any) -> Array:
    """Return matched points (matches, 2 frames, x and y), from two frames' ORB features."""
    first_points, first_descriptors = first
    second_points, second_descriptors = second
    if not len(first_points) or not len(second_points):
        return _NO_MATCHES
    found = cv2.BFMatcher(cv2.NORM_HAMMING).match(first_descriptors, second_descriptors)
    pairs = np.array(
        [(first_points[m.queryIdx].pt, second_points[m.trainIdx].pt) for m in found], np.float32
    )
    return np.asarray(pairs[np.abs(pairs[:, 1] - pairs[:, 0]).max(axis=1) <= _MAX_SHIFT_PX])


def _flow_matches(frame: Array, flow: Array) -> Array:
    """Return the frame's corners and where the flow takes them, in the same shape."""
    corners = cv2.goodFeaturesToTrack(frame, _CORNERS, qualityLevel=0.001, minDistance=3)
    if corners is None:
        return _NO_MATCHES
    points = corners.reshape(-1, 2)
    x, y = points.astype(int).T
    return np.stack([points, points + flow[y, x]], axis=1)


def _remaining(flow: Array, matches: Array) -> Array:
    """Return the flow to the second frame, once that is warped back by the camera's homography."""
    if len(matches) < _MIN_MATCHES:
        return flow
    backwards, inliers = cv2.findHomography(matches[:, 1], matches[:, 0], cv2.RANSAC, _RANSAC_PX)
    if backwards is None or inliers.sum() < _MIN_INLIERS:
        return flow
    height, width = flow.shape[:2]
    columns = np.arange(width, dtype=np.float32)
    rows = np.arange(height, dtype=np.float32)
    grid = cv2.merge(np.meshgrid(columns, rows))
    return np.asarray(cv2.perspectiveTransform(grid + flow, backwards) - grid)


def _without_camera(frames: Iterator[Array], flows: Iterator[Array]) -> Iterator[Array]:
    """Yield each flow less the camera's motion."""
    orb = cv2.ORB.create(_KEYPOINTS, nlevels=2)
    seen = ((frame, orb.detectAndCompute(frame, None)) for frame in frames)
    for ((frame, first), (_, second)), flow in zip(pairwise(seen), flows, strict=False):
        matches = [_keypoint_matches(first, second), _flow_matches(frame, flow)]
        yield _remaining(flow, np.concatenate(matches))


DESCRIPTOR = trajectory_descriptor(_without_camera)
