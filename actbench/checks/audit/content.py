"""Compares what test clips show with what training clips show."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter
from actbench.cache.builder import bad_videos_error, build
from actbench.cache.store import Cache
from actbench.checks.audit.duplicates import alike_views, describe_moments, shortlist
from actbench.checks.audit.findings import Suspect
from actbench.checks.audit.footage import SAME_FOOTAGE, agreement
from actbench.checks.audit.sides import Fold
from actbench.datasets.manifest import Video
from actbench.features.similarity import describe_scenes
from actbench.representations.base import Representation
from actbench.representations.signatures import Miniatures, Signature, without_bars

_SAME_VIEW = 0.93  # chosen on every second class of JHMDB

_Nearest = dict[int, tuple[float, int]]  # a similarity and a training clip, by test clip


def _hashes(fold: Fold) -> Array:
    return np.array([item.video.sha256 for item in (*fold.train, *fold.test) if item.video])


def _suspects(fold: Fold, nearest: _Nearest) -> list[Suspect]:
    items = [*fold.train, *fold.test]
    return [
        Suspect(items[test].name, items[train].name, similarity=round(min(similarity, 1), 3))
        for test, (similarity, train) in sorted(nearest.items())
    ]


class Content:
    """The clips of some folds. Only those that share a view across one are read frame by frame."""

    def __init__(
        self, videos: Sequence[Video], folds: Sequence[Fold], store: Cache, reporter: Reporter
    ) -> None:
        def cached(representation: Representation, wanted: Sequence[Video]) -> list[str]:
            if bad := build(store, [representation], wanted, reporter):
                raise bad_videos_error(bad, len(wanted), "An audit needs all of them.")
            return [video.sha256 for video in wanted]

        signature = Signature()
        miniatures = Miniatures()

        def frames(sha256: str) -> Array:
            return without_bars(store.read(miniatures, sha256))

        self._scenes = {
            sha256: describe_scenes(store.read(signature, sha256))
            for sha256 in cached(signature, videos)
        }
        alike: set[str] = set()
        for fold in folds:
            hashes = _hashes(fold)
            has_alike = np.zeros(len(hashes), bool)
            for test, trained, _ in self._alike_views(fold):
                has_alike[test] = has_alike[trained] = True
            alike.update(hashes[has_alike])
        self._moments = {
            sha256: describe_moments(frames(sha256))
            for sha256 in cached(miniatures, [video for video in videos if video.sha256 in alike])
        }
        self._agreement = cache(lambda first, second: agreement(frames(first), frames(second)))

    def _alike_views(self, fold: Fold) -> Iterator[tuple[int, Array, Array]]:
        scenes = np.stack([self._scenes[sha256] for sha256 in _hashes(fold)])
        is_test = np.arange(len(scenes)) >= len(fold.train)
        _, labels = np.unique(
            [item.label for item in (*fold.train, *fold.test)], return_inverse=True
        )
        return alike_views(scenes, is_test, labels)

    def compare(self, fold: Fold) -> tuple[list[Suspect], list[Suspect]]:
        """Return the test clips whose footage is in training, and the others whose view is."""
        hashes = _hashes(fold).tolist()
        # The same bytes are a duplicate even if they show nothing that could be matched.
        trained_bytes = {hashes[train]: train for train in range(len(fold.train))}
        copies: _Nearest = {
            test: (1.0, trained_bytes[hashes[test]])
            for test in range(len(fold.train), len(hashes))
            if hashes[test] in trained_bytes
        }
        views: _Nearest = {}
        for test, trained, likeness in self._alike_views(fold):
            if likeness.max() >= views.get(test, (_SAME_VIEW,))[0]:
                views[test] = float(likeness.max()), int(trained[likeness.argmax()])
            if test in copies:
                continue
            others = np.stack([self._moments[hashes[train]] for train in trained])
            for train in trained[shortlist(self._moments[hashes[test]], others, likeness)].tolist():
                similarity = self._agreement(*sorted([hashes[test], hashes[train]]))
                if similarity > SAME_FOOTAGE:
                    copies[test] = similarity, train
                    break
        only_views = {test: view for test, view in views.items() if test not in copies}
        return _suspects(fold, copies), _suspects(fold, only_views)
