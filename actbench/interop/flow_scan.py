"""Finds the folder of flow files for each video of a dataset."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.progress import Reporter
from actbench.datasets.dataset import Dataset
from actbench.errors import InputError, abbreviate
from actbench.interop.naming import folder_names, legacy_folder_names
from actbench.readers.video_ids import Ids

_FILE = re.compile(
    r"(?:(?:flow_)?(?P<axis>[xy])|img|image)_(?P<index>\d{1,7})\.(?:jpe?g|png)", re.IGNORECASE
)
_MAX_NAMED = 20


@dataclass(frozen=True)
class FlowFolder:
    """One video's files of flow. Names are kept as patterns, since a dataset has millions."""

    path: Path
    indices: dict[str, Array]  # by axis
    patterns: dict[str, str]  # by axis, to format with an index

    @property
    def last(self) -> int:
        """The highest index of any file."""
        return int(max(indices.max(initial=0) for indices in self.indices.values()))

    def files(self) -> list[tuple[Path, str, int]]:
        """Return the path, axis and index of each file, in the order of their names."""
        files = [
            (self.path / pattern.format(index), axis, index)
            for axis, pattern in self.patterns.items()
            for index in self.indices[axis].tolist()
        ]
        return sorted(files, key=lambda file: file[0].name)


def _read_folder(path: Path, names: list[str], strays: list[Path]) -> FlowFolder:
    """Return the flow among a folder's files. Those that are not frames either join `strays`."""
    patterns: dict[str, str] = {}
    indices: dict[str, list[int]] = {"x": [], "y": []}
    for name in sorted(names):
        match = _FILE.fullmatch(name)
        if not match:
            strays.append(path / name)
        elif match["axis"]:
            axis = match["axis"].lower()
            index = int(match["index"])
            start, stop = match.span("index")
            pattern = patterns.setdefault(axis, f"{name[:start]}{{:0{stop - start}}}{name[stop:]}")
            if pattern.format(index) != name:
                raise InputError(
                    f"{path} has flow under two kinds of name: {name} and {pattern.format(index)}."
                )
            indices[axis].append(index)
    return FlowFolder(path, {axis: np.array(indices[axis], int) for axis in "xy"}, patterns)


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder once, with the names of its files. Hidden ones are left out."""
    seen = set()
    for where, folders, names in os.walk(root, followlinks=True):
        real = Path(where).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield Path(where), [name for name in names if not name.startswith(".")]


def find_flow_folders(root: Path, dataset: Dataset, reporter: Reporter) -> dict[str, FlowFolder]:
    """Return the folders of flow below `root` by video id, and name what else is there."""
    exported = {
        name: video_id
        for names in (legacy_folder_names(dataset.videos), folder_names(dataset.manifest))
        for video_id, name in names.items()
    }
    ids = Ids(exported.keys() | dataset.videos.keys())
    strays: list[Path] = []
    found: dict[str, FlowFolder] = {}
    for path, names in _walk(root):
        folder = _read_folder(path, names, strays)
        if not folder.patterns:
            continue
        # An exact name tells apart those that differ only in case.
        ending = "/".join(path.parts[-2:])
        spellings = {ending} if ending in exported else ids.fitting(path.as_posix())
        fitting = sorted({exported.get(each, each) for each in spellings})
        if len(fitting) > 1:
            raise InputError(f"{path} fits {abbreviate(fitting)}. Put it in its class's folder.")
        if not fitting:
            strays.append(path)
        elif fitting[0] in found:
            raise InputError(
                f"Both {found[fitting[0]].path} and {path} have flow for {fitting[0]}."
            )
        else:
            found[fitting[0]] = folder
    if strays:
        named = abbreviate((str(path.relative_to(root)) for path in strays), _MAX_NAMED)
        reporter.note(f"Passing over what is not a frame or flow of {dataset.name}: {named}.")
    return found
