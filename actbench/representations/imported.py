"""Flow that another tool saved as JPEG files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from actbench._utils.arrays import MAX_SIDE_PX, Array
from actbench._utils.opencv import cv2
from actbench._utils.records import NOT_IN_KEY, is_foreign, read_record
from actbench.errors import VideoError
from actbench.representations.base import Job
from actbench.representations.flow import StoredFlow, to_steps
from actbench.video.clip import ClipSpec
from actbench.workspace import Workspace

FORMAT = 1
_STILL_LEVEL = 128


@dataclass(frozen=True)
class FlowFiles:
    """Where one video's flow is."""

    folder: Path
    patterns: tuple[str, str]  # of x and y, to format with an index
    indices: range
    count: int  # of flows in the video


def record_path(workspace: Workspace, dataset: str, name: str) -> Path:
    """Return the path of the record that gives a dataset's import its name."""
    return workspace.imports / dataset / f"{name}.json"


@dataclass(frozen=True)
class ImportRecord:
    """All that an import's cache key is made from."""

    bound_px: float
    files_digest: str

    def save(self, workspace: Workspace, dataset: str, name: str) -> None:
        """Make this the dataset's import of that name."""
        workspace.save_record(record_path(workspace, dataset, name), self, FORMAT)


@dataclass(frozen=True)
class ImportedFlow(StoredFlow):
    """Flow that is read from JPEG or PNG files. It has `files` only while it is imported."""

    name = "imported"
    bound_px: float
    files_digest: str  # of the files' bytes or, in an import by an earlier release, their sizes
    files: Mapping[tuple[Path, ClipSpec], FlowFiles] = field(
        default_factory=dict, compare=False, metadata=NOT_IN_KEY
    )

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        return islice(self.read_files(job.path, job.reading), job.frame_limit)

    def read_files(self, video: Path, reading: ClipSpec) -> Iterator[Array]:
        """Yield a video's flows from their files, as they are stored: int16 (h, w, 2)."""
        files = self.files.get((video, reading))
        if not files:
            raise VideoError(video, "it has no imported flow. Import the flow again")
        pixels = np.linspace(-self.bound_px, self.bound_px, 256, dtype=np.float32)
        # The level's middle is above 0, which would give stillness a direction.
        pixels[_STILL_LEVEL] = 0
        steps = to_steps(pixels)
        shapes = set()
        for place in range(files.count):
            # A folder that is short repeats its last flow.
            index = files.indices[min(place, len(files.indices) - 1)]
            paths = [files.folder / pattern.format(index) for pattern in files.patterns]
            planes = [_read_plane(path, video) for path in paths]
            shapes |= {plane.shape for plane in planes}
            if len(shapes) > 1:
                raise VideoError(video, f"its flow changes size at {paths[0]}")
            yield np.moveaxis(np.stack([cv2.LUT(plane, steps) for plane in planes]), 0, -1)


def _read_plane(path: Path, video: Path) -> Array:
    """Return the x or y of one flow, as uint8 (h, w)."""
    try:
        with Image.open(path, formats=["JPEG", "PNG"]) as picture:
            if max(picture.size) > MAX_SIDE_PX or picture.mode not in ("L", "RGB"):
                raise OSError(f"it is not 8-bit, with sides of up to {MAX_SIDE_PX} px")
            return np.asarray(picture.convert("L"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise VideoError(video, f"its flow {path} cannot be read ({error})") from error


def imported_flows(workspace: Workspace, dataset: str) -> dict[str, ImportedFlow]:
    """Return a dataset's imported flows, by name."""
    flows = {}
    for path in sorted((workspace.imports / dataset).glob("[!.]*.json")):
        if not is_foreign(path):
            record = read_record(path, ImportRecord, FORMAT, "Delete it and import the flow again.")
            flows[path.stem] = ImportedFlow(record.bound_px, record.files_digest)
    return flows
