"""What an audit found, as it is stored for the report."""

from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.records import digest, read_record
from actbench.workspace import Workspace

FORMAT = 2


@dataclass(frozen=True)
class Suspect:
    """A test clip, and a training clip that makes it suspect."""

    test: str
    train: str
    source: str | None = None  # the one that they share
    similarity: float | None = None  # of near-duplicates, up to about 1


@dataclass(frozen=True)
class Shortcut:
    """The accuracy from one property of the files alone."""

    feature: str
    accuracy: float
    interval: tuple[float, float]
    p: float  # against always giving the commonest class, with Holm's correction
    beats_majority: bool


@dataclass(frozen=True)
class SplitFindings:
    """The findings on one split. Those that need the videos are None without them."""

    number: int
    title: str
    test_clips: int
    unknown_sources: int  # test clips whose source neither a group nor a name gives
    same_class: tuple[Suspect, ...]
    other_class: tuple[Suspect, ...]  # whose source is trained on, but only in other classes
    duplicates: tuple[Suspect, ...] | None = None
    majority: float | None = None  # the accuracy of always giving the commonest training class
    shortcuts: tuple[Shortcut, ...] | None = None
    same_view: tuple[Suspect, ...] | None = None  # other footage of a view, which is no leak
    pooled: tuple[int, ...] = ()  # the splits that its shortcuts are of, if they are of several

    @property
    def leaks(self) -> set[str]:
        """The test clips that fail an audit."""
        return {suspect.test for suspect in (*self.same_class, *(self.duplicates or ()))}

    @property
    def suspects(self) -> set[str]:
        """The test clips with a source or a near-duplicate in training."""
        return self.leaks | {suspect.test for suspect in self.other_class}


@dataclass(frozen=True)
class Findings:
    """The findings on some splits of a dataset, or on two lists."""

    title: str
    splits: tuple[SplitFindings, ...]
    notes: tuple[str, ...] = ()


def _path(workspace: Workspace, dataset: str, dataset_digest: str, protocol: str) -> Path:
    return workspace.root / "audits" / dataset / f"{digest([dataset_digest, protocol])[:16]}.json"


def load_findings(
    workspace: Workspace, dataset: str, dataset_digest: str, protocol: str
) -> Findings | None:
    """Return the last audit of that version of a dataset under that protocol, if there was one."""
    path = _path(workspace, dataset, dataset_digest, protocol)
    return read_record(path, Findings, FORMAT, "Delete it.") if path.exists() else None


def save_findings(
    workspace: Workspace, dataset: str, dataset_digest: str, protocol: str, findings: Findings
) -> None:
    """Store an audit. What an earlier one found on other splits stays."""
    earlier = load_findings(workspace, dataset, dataset_digest, protocol)
    splits = {split.number: split for split in earlier.splits} if earlier else {}
    splits |= {split.number: split for split in findings.splits}
    merged = replace(findings, splits=tuple(splits[number] for number in sorted(splits)))
    workspace.save_record(_path(workspace, dataset, dataset_digest, protocol), merged, FORMAT)
