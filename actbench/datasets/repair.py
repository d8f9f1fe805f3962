"""What `verify` found damaged, for `prepare`, which is quick because it reads only these again."""

from dataclasses import dataclass
from pathlib import Path

from actbench._utils.records import read_record
from actbench.workspace import Workspace

FORMAT = 1


@dataclass(frozen=True)
class _Record:
    paths: tuple[Path, ...]  # of videos and of cached arrays


def _path(workspace: Workspace, dataset: str) -> Path:
    return workspace.datasets / f".{dataset}.suspects.json"


def load_suspects(workspace: Workspace, dataset: str) -> set[Path]:
    """Return the videos and arrays that the last `verify` found damaged."""
    path = _path(workspace, dataset)
    if not path.exists():
        return set()
    record = read_record(path, _Record, FORMAT, f"Run `actbench verify {dataset}` again.")
    return {workspace.root / suspect for suspect in record.paths}


def save_suspects(workspace: Workspace, dataset: str, paths: set[Path]) -> None:
    """Record the damaged paths for the next `prepare`, or clear the record if there are none."""
    if paths:
        record = _Record(tuple(map(workspace.portable, sorted(paths))))
        workspace.save_record(_path(workspace, dataset), record, FORMAT)
    else:
        _path(workspace, dataset).unlink(missing_ok=True)
