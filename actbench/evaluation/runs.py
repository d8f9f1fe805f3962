"""Saved runs: scores by video id, with all that produced them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actbench.arrays import Floats
from actbench.datasets.manifest import marks
from actbench.errors import CacheError
from actbench.records import digest, read_record, write_record
from actbench.workspace import Workspace, publish

FORMAT = 1
_REMEDY = "Delete that run's folder and run it again."


@dataclass(frozen=True)
class Setup:
    """What all the runs of one leaderboard row share."""

    dataset: str
    dataset_digest: str
    method: str
    version: int
    recipe: str | None
    parameters: dict[str, Any]
    inputs: dict[str, str]  # the keys of its representations

    @property
    def key(self) -> str:
        return digest(asdict(self))[:16]

    def folder(self, workspace: Workspace, split: int, seed: int) -> Path:
        return workspace.runs / self.dataset / f"{self.method}-{self.key}-split{split}-seed{seed}"


@dataclass(frozen=True)
class Provenance:
    flow: str | None
    pretraining: str | None
    device: str
    seconds: float
    finished: str  # ISO 8601, in UTC
    packages: dict[str, str]


@dataclass(frozen=True)
class Record:
    setup: Setup
    name: str  # the row's: the method, and what differs from its defaults
    control: bool
    partial: bool
    generated: bool
    split: int
    split_digest: str
    seed: int
    provenance: Provenance
    classes: tuple[str, ...]
    training_ids: tuple[str, ...]
    ids: tuple[str, ...]  # the test videos, one for each row of scores
    labels: tuple[int, ...]
    excluded: tuple[str, ...] = ()  # the bad videos that were left out of the dataset

    @property
    def dataset_title(self) -> str:
        return self.setup.dataset + marks(self.partial, len(self.excluded), self.generated)


@dataclass(frozen=True)
class Run:
    record: Record
    scores: Floats  # (ids, classes)

    def save(self, workspace: Workspace) -> None:
        record = self.record
        with workspace.staging() as staging:
            (folder := staging / "run").mkdir()
            write_record(folder / "run.json", record, FORMAT)
            np.save(folder / "scores.npy", self.scores)
            publish(folder, record.setup.folder(workspace, record.split, record.seed))

    @classmethod
    def load(cls, folder: Path) -> "Run":
        record = read_record(folder / "run.json", Record, FORMAT, _REMEDY)
        path = folder / "scores.npy"
        try:
            scores = np.load(path).reshape(len(record.ids), len(record.classes))
        except (EOFError, FileNotFoundError, ValueError) as error:
            raise CacheError(f"{path} is damaged ({error}). {_REMEDY}") from error
        return cls(record, scores)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def datasets_with_runs(workspace: Workspace) -> dict[str, Path]:
    return {folder.name: folder for folder in _subfolders(workspace.runs) if _subfolders(folder)}


def load_runs(workspace: Workspace, dataset: str) -> list[Run]:
    return [Run.load(folder) for folder in _subfolders(workspace.runs / dataset)]
