"""The record of the videos that earlier releases, which had two decoders, may have misread.

It serves the whole workspace, because datasets that share a video share its cached arrays.
"""

from dataclasses import dataclass, field
from pathlib import Path

from actbench._utils.records import read_record
from actbench.workspace import Workspace

FORMAT = 1


@dataclass(frozen=True)
class MisreadRecord:
    """Videos are known here by their SHA-256."""

    unchecked: frozenset[str]  # decoded by an earlier release, and not yet compared with this one
    misread: dict[str, int] = field(default_factory=dict)  # true frame counts; 0 if cut short

    def save(self, workspace: Workspace) -> None:
        workspace.save_record(_path(workspace), self, FORMAT)


def _path(workspace: Workspace) -> Path:
    return workspace.datasets / ".misread.json"


def find_misread_record(workspace: Workspace) -> MisreadRecord | None:
    """Return the record, or None if this release has not yet looked at the workspace."""
    path = _path(workspace)
    if not path.exists():
        return None
    return read_record(path, MisreadRecord, FORMAT, "Delete it, and it will be made again.")
