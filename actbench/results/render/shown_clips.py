"""What `show` draws: a prepared video with its cached flow, or any file."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

from actbench._utils.arrays import Bytes, Floats
from actbench._utils.progress import Reporter
from actbench.datasets.dataset import PreparedVideo, open_dataset
from actbench.errors import InputError, VideoError
from actbench.flow.compute import optical_flow
from actbench.flow.presets import DEFAULT_PRESET
from actbench.representations.flow import check_frame_count
from actbench.representations.frames import SHORT_SIDE_PX
from actbench.video.clip import AS_SHOWN, ClipSpec
from actbench.video.decoder import Decoder
from actbench.video.frame_folder import frame_names

_COUNTING_SIDE_PX = 16

FramesAndFlows: TypeAlias = tuple[Sequence[Bytes | None], Floats]


def _decode(path: Path, start: int, stop: int, reading: ClipSpec = AS_SHOWN) -> list[Bytes]:
    with Decoder() as decoder:
        return list(islice(decoder.frames(path, False, SHORT_SIDE_PX, stop, reading), start, None))


class CachedClip:
    """A video of a prepared dataset."""

    def __init__(self, video: PreparedVideo) -> None:
        self._video = video
        self.name = video.id
        self.stem = video.path.stem
        self.frames = video.frames

    def read(self, start: int, stop: int, reporter: Reporter) -> FramesAndFlows:
        """Return those frames and their flow. The frames are None if the file has changed."""
        video = self._video
        flows = video.flow(start, stop)
        try:
            video.check_unchanged()
        except VideoError as error:
            reporter.note(f"{error} Only its flow is shown.")
            return [None] * len(flows), flows
        return _decode(video.path, start, stop, video.reading), flows


class FileClip:
    """A video that is in no dataset. Only the flow that is shown is computed."""

    def __init__(self, path: Path, preset: str) -> None:
        self._path = path
        self._preset = preset
        self.name = str(path)
        self.stem = path.resolve().stem
        with Decoder() as decoder:
            self.frames = sum(1 for _ in decoder.frames(path, True, _COUNTING_SIDE_PX))
        check_frame_count(path, self.frames)

    def read(self, start: int, stop: int, reporter: Reporter) -> FramesAndFlows:
        """Return those frames, and their flow at the size that `prepare` would use."""
        frames = _decode(self._path, start, stop + 1)
        return frames[:-1], optical_flow(np.stack(frames), self._preset)


ShownClip: TypeAlias = CachedClip | FileClip


def find_clip(name: str, dataset: str | None, home: Path, flow: str | None) -> ShownClip:
    """Return a dataset's video by its id, stem or path, or else the file at that path.

    A file that only shares its name with a dataset's video is shown itself.
    """
    path = Path(name).expanduser()
    is_file = path.is_file()
    try:
        video = open_dataset(dataset, home, flow).find(name)
    except InputError as error:
        if not is_file and not (
            path.is_dir() and frame_names(each.name for each in path.iterdir())
        ):
            raise InputError(f"No file is named {name}. {error}") from error
    else:
        if not is_file or (video.path.exists() and video.path.samefile(path)):
            return CachedClip(video)
    return FileClip(path, flow or DEFAULT_PRESET)
