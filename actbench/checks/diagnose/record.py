"""A run's predictions on altered clips, which are kept in the run's own folder."""

from dataclasses import dataclass, field

from actbench._utils.records import read_record
from actbench.runs.files import scores_sha256
from actbench.runs.record import Run
from actbench.runs.store import folder_of
from actbench.workspace import Workspace

FORMAT = 1
ORIGINAL = "original"
_FILE = "diagnosis.json"


@dataclass(frozen=True)
class Predictions:
    """The label that a run gives each of its test videos, by alteration."""

    scores_sha256: str  # of the run, which a fusion's parts can change
    version: int  # of the alterations
    labels: dict[str, tuple[int, ...]] = field(default_factory=dict)


def load_predictions(workspace: Workspace, run: Run) -> Predictions | None:
    """Return what `diagnose` has saved of a run as it now is, if anything."""
    path = folder_of(workspace, run.record) / _FILE
    if not path.exists():
        return None
    saved = read_record(path, Predictions, FORMAT, "Delete it, and diagnose again.")
    return saved if saved.scores_sha256 == scores_sha256(run.scores) else None


def save_predictions(workspace: Workspace, run: Run, predictions: Predictions) -> None:
    workspace.save_record(folder_of(workspace, run.record) / _FILE, predictions, FORMAT)
