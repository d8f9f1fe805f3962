"""Saved runs: scores by video id, with all that produced them."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from actbench._utils.arrays import Array, Floats
from actbench._utils.records import digest, read_record, write_record
from actbench.datasets.manifest import marks
from actbench.errors import CacheError
from actbench.experiment.protocols import Pairs
from actbench.workspace import Workspace, publish

FORMAT = 2  # format 1 lacks pairs and groups
_REMEDY = "Delete that run's folder and run it again."


def _run_folder(
    workspace: Workspace, dataset: str, method: str, key: str, split: int, seed: int
) -> Path:
    name = re.sub(r"[^\w+.-]", "_", method)[:80].encode()[:160].decode(errors="ignore")
    name = re.sub(r"^\.", "_", name)  # which would hide it
    return workspace.runs / dataset / f"{name}-{key}-split{split}-seed{seed}"


@dataclass(frozen=True)
class Part:
    """One row of a fusion."""

    method: str
    key: str
    weight: float


@dataclass(frozen=True)
class RunConfig:
    """What all the runs of one leaderboard row share."""

    dataset: str
    dataset_digest: str
    method: str
    version: int
    recipe: str | None
    parameters: dict[str, Any]
    inputs: dict[str, str]  # the keys of its representations
    weights_sha256: str = ""  # if it starts from a user's file
    validation: bool = False  # scored on videos cut from training
    parts: tuple[Part, ...] = ()
    pairs: Pairs | None = None
    imported: bool = False  # scores from a file, with no model

    @property
    def key(self) -> str:
        """Empty fields do not count, so a later release can add one."""
        return digest({name: value for name, value in asdict(self).items() if value})[:16]

    @property
    def uses_test_labels(self) -> bool:
        return bool(self.pairs and self.pairs.padded)

    def folder(self, workspace: Workspace, split: int, seed: int) -> Path:
        return _run_folder(workspace, self.dataset, self.method, self.key, split, seed)


def timestamp() -> str:
    """Now, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Provenance:
    flow: str | None
    pretraining: str | None
    device: str
    seconds: float
    finished: str  # ISO 8601, in UTC
    packages: dict[str, str]
    precision: str | None = None
    processes: int = 1


@dataclass(frozen=True)
class Record:
    setup: RunConfig
    name: str  # the row's: the method, and what differs from its defaults
    control: bool
    partial: bool
    generated: bool
    split: int  # or the number of a pair of classes
    split_digest: str
    seed: int
    provenance: Provenance
    classes: tuple[str, ...]
    training_ids: tuple[str, ...]  # of the saved model, which for a pair is that of the first fold
    ids: tuple[str, ...]  # the test videos, one for each row of scores
    labels: tuple[int, ...]
    excluded: tuple[str, ...] = ()  # the bad videos that were left out of the dataset
    groups: tuple[str, ...] = ()  # the source of each test video
    deterministic: bool = False  # no seed can change its scores

    @property
    def dataset_title(self) -> str:
        title = self.setup.dataset + marks(self.partial, len(self.excluded), self.generated)
        pairs = self.setup.pairs
        return title + " (validation)" * self.setup.validation + (pairs.marks if pairs else "")

    @property
    def split_title(self) -> str:
        return " / ".join(self.classes) if self.setup.pairs else f"split {self.split}"

    def model_folders(self, workspace: Workspace) -> list[tuple[float, Path]]:
        """Its own, or else those of its parts, with their weights."""
        setup = self.setup
        return [
            (
                part.weight,
                _run_folder(workspace, setup.dataset, part.method, part.key, self.split, self.seed),
            )
            for part in setup.parts or [Part(setup.method, setup.key, 1.0)]
        ]


@dataclass(frozen=True)
class Run:
    record: Record
    scores: Floats  # (ids, classes)

    @cached_property
    def labels(self) -> Array:
        return np.array(self.record.labels)

    @cached_property
    def predictions(self) -> Array:
        return np.asarray(self.scores.argmax(axis=1))

    @property
    def correct(self) -> Array:
        return np.asarray(self.predictions == self.labels)

    def save(
        self,
        workspace: Workspace,
        model: Mapping[str, Any] | None = None,
        curve: Sequence[tuple[float, float]] = (),
    ) -> None:
        record = self.record
        with workspace.staging() as staging:
            (folder := staging / "run").mkdir()
            write_record(folder / "run.json", record, FORMAT)
            np.save(folder / "scores.npy", self.scores)
            if model is not None:
                np.savez(folder / "model.npz", **model)
            if curve:
                rows = (
                    f"{step},{loss:.6g},{rate:.6g}\n" for step, (loss, rate) in enumerate(curve, 1)
                )
                (folder / "curve.csv").write_text("step,loss,learning_rate\n" + "".join(rows))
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


def load_model(folder: Path) -> dict[str, Array]:
    """NumPy refuses to unpickle, so only numbers can come out."""
    try:
        with np.load(path := folder / "model.npz", allow_pickle=False) as arrays:
            return dict(arrays)
    except (EOFError, FileNotFoundError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise CacheError(
            f"{path} is missing, damaged or holds more than numbers. {_REMEDY}"
        ) from error


def load_losses(workspace: Workspace, record: Record) -> Array | None:
    path = record.setup.folder(workspace, record.split, record.seed) / "curve.csv"
    if not path.is_file():
        return None
    try:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1, ndmin=1)
    except ValueError as error:
        raise CacheError(f"{path} is damaged ({error}). {_REMEDY}") from error


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def datasets_with_runs(workspace: Workspace) -> dict[str, Path]:
    return {folder.name: folder for folder in _subfolders(workspace.runs) if _subfolders(folder)}


def load_runs(workspace: Workspace, dataset: str) -> list[Run]:
    return [Run.load(folder) for folder in _subfolders(workspace.runs / dataset)]
