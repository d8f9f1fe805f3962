"""Flow that another tool saved as JPEG files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from actbench._utils.arrays import MAX_SIDE_PX, Array
from actbench._utils.records import read_record
from actbench.errors import VideoError
from actbench.representations.base import NOT_IN_KEY, Job
from actbench.representations.flow import StoredFlow, to_steps
from actbench.workspace import Workspace

FORMAT = 1
_STILL_LEVEL = 128


@dataclass(frozen=True)
class FlowFiles:
    """One video's."""

    folder: Path
    patterns: tuple[str, str]  # of x and y, to format with an index
    indices: range
    count: int  # of flows in the video


def record_path(workspace: Workspace, dataset: str, name: str) -> Path:
    return workspace.imports / dataset / f"{name}.json"


@dataclass(frozen=True)
class ImportRecord:
    bound_px: float
    files_digest: str

    def save(self, workspace: Workspace, dataset: str, name: str) -> None:
        workspace.save_record(record_path(workspace, dataset, name), self, FORMAT)


@dataclass(frozen=True)
class ImportedFlow(StoredFlow):
    version = 1
    bound_px: float
    files_digest: str
    files: Mapping[Path, FlowFiles] = field(
        default_factory=dict, compare=False, metadata=NOT_IN_KEY
    )

    @property
    def name(self) -> str:
        return "imported"

    def _plane(self, path: Path, job: Job) -> Array:
        try:
            with Image.open(path, formats=["JPEG", "PNG"]) as picture:
                if max(picture.size) > MAX_SIDE_PX or picture.mode not in ("L", "RGB"):
                    raise OSError(f"it is not 8-bit, with sides of up to {MAX_SIDE_PX} px")
                return np.asarray(picture.convert("L"))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise VideoError(job.path, f"its flow {path} cannot be read ({error})") from error

    def compute(self, items: Iterator[Array], job: Job) -> Iterator[Array]:
        if not (files := self.files.get(job.path)):
            raise VideoError(job.path, "it has no imported flow. Run `actbench import flow` again")
        pixels = np.linspace(-self.bound_px, self.bound_px, 256, dtype=np.float32)
        # The level's middle is above 0, which would give stillness a direction.
        pixels[_STILL_LEVEL] = 0
        steps, shapes = to_steps(pixels), set()
        for place in range(files.count)[: job.frame_limit]:
            index = files.indices[min(place, len(files.indices) - 1)]
            names = [pattern.format(index) for pattern in files.patterns]
            planes = [self._plane(files.folder / name, job) for name in names]
            shapes |= {plane.shape for plane in planes}
            if len(shapes) > 1:
                raise VideoError(job.path, f"its flow changes size at {files.folder / names[0]}")
            yield steps[np.dstack(planes)]


def imported_flows(workspace: Workspace, dataset: str) -> dict[str, ImportedFlow]:
    remedy = "Run `actbench import flow` again."
    return {
        path.stem: ImportedFlow(record.bound_px, record.files_digest)
        for path in sorted((workspace.imports / dataset).glob("[!.]*.json"))
        for record in [read_record(path, ImportRecord, FORMAT, remedy)]
    }
