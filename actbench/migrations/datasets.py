"""Manifests of earlier releases, and the record of the videos that version 0.1 misread.

`datasets.manifest` is the only caller, of this module and of `misread`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from actbench._utils.code_digest import DIGEST_LENGTH
from actbench._utils.records import read_record
from actbench.workspace import Workspace

_RECORD_FORMAT = 1

Fields = Mapping[str, Any]  # of a manifest, by name


@dataclass(frozen=True)
class MisreadRecord:
    """Which videos have been checked, by their SHA-256.

    It serves the whole workspace, because datasets that share a video share its cached arrays.
    A misread video stays among the unchecked until its arrays have been deleted.
    """

    unchecked: frozenset[str]  # decoded by an earlier release, and not yet compared with this one
    misread: dict[str, int] = field(default_factory=dict)  # true frame counts; 0 if cut short

    @classmethod
    def find(cls, workspace: Workspace) -> "MisreadRecord | None":
        """Return the record, or None if this release has not yet looked at the workspace."""
        path = _record_path(workspace)
        if not path.exists():
            return None
        return read_record(path, cls, _RECORD_FORMAT, "Delete it, and it will be made again.")

    def save(self, workspace: Workspace) -> None:
        workspace.save_record(_record_path(workspace), self, _RECORD_FORMAT)


def _record_path(workspace: Workspace) -> Path:
    return workspace.datasets / ".misread.json"


def changed_fields(workspace: Workspace, manifest: Fields) -> dict[str, Any]:
    """Return the fields that must change for a manifest to mean today what it did when saved."""
    changes: dict[str, Any] = {}
    if manifest["group_source"] == "none":
        changes |= _implied_by_format_1(manifest)
    if manifest["own"] and (record := MisreadRecord.find(workspace)):
        changes |= _misread_marks(manifest, record)
    return changes


def _implied_by_format_1(manifest: Fields) -> dict[str, Any]:
    """Return the fields that format 1 lacks, as far as its contents tell them."""
    videos = [*manifest["videos"], *(excluded.video for excluded in manifest["excluded"])]
    has_groups = not manifest["own"] or any(video.group != video.id for video in videos)
    return {
        "group_source": "given" if has_groups else "none",
        "split_given": not manifest["own"] or len(manifest["splits"]) == 1,
    }


def _misread_marks(manifest: Fields, record: MisreadRecord) -> dict[str, Any]:
    """Return the fields that mark the record's misread videos, with their true frame counts."""
    unmarked = {video.sha256 for video in manifest["videos"] if video.sha256 in record.misread}
    unmarked.difference_update(manifest["misread"])
    if not unmarked:
        return {}
    videos = tuple(
        replace(video, frames=record.misread[video.sha256] or None)
        if video.sha256 in unmarked and video.frames
        else video
        for video in manifest["videos"]
    )
    marks = {"videos": videos, "misread": tuple(sorted(unmarked.union(manifest["misread"])))}
    if not all(video.frames for video in videos):
        marks |= {"flows": (), "pending_flows": (*manifest["flows"], *manifest["pending_flows"])}
    return marks


def label_columns(manifest: Fields) -> tuple[str, ...] | None:
    """Return all that format 1 read of the labels. With more, they would seem to have changed."""
    return ("label", "group", "split") if manifest["labels_sha256"] is None else None


def has_old_code_digest(flow_definition: Fields) -> bool:
    """Return whether a user's estimator was digested by the rules before run format 4."""
    code = flow_definition["parameters"]["preset"].get("code", "")
    return 0 < len(code) < DIGEST_LENGTH
