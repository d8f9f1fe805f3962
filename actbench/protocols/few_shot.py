"""Training on k videos of each class (Ni et al., 2022; Rasheed et al., 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from actbench._utils.progress import pluralise
from actbench.datasets.manifest import Manifest, Split
from actbench.datasets.spec import PaperList
from actbench.metrics.row import Row
from actbench.protocols.base import EvalSplit
from actbench.protocols.draws import Draws, listed_videos, paper_list
from actbench.protocols.registry import register

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset


def fewer_shots(k: int, row: Row, classes: Sequence[str]) -> str:
    """Return how many videos of those classes a row trained on, in words, if some had under k."""
    counts = [
        sum(video_id.startswith(f"{name}/") for video_id in training_ids)
        for training_ids in {run.record.training_ids for run in row.runs}
        for name in classes
    ]
    if min(counts) >= k:
        return ""
    if min(counts) == max(counts):
        return f"only {pluralise(counts[0], 'training video')} a class"
    return f"only {min(counts):,} to {max(counts):,} training videos a class"


@register
@dataclass(frozen=True)
class FewShot(Draws):
    """Trains on k of a split's training videos a class, and scores all its test videos."""

    name = "few-shot"
    summary = "Training on k videos of each class"
    always_named = ("k",)

    def paper_lists(self, dataset: "Dataset") -> list[PaperList]:
        found = paper_list(dataset, f"few-shot-{self.k}", self.lists)
        return [found] if found else []

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        if lists := self.paper_lists(dataset):
            train = listed_videos(dataset, lists[0]).ids
        else:
            train = self.drawn(dataset, number, dataset.classes)
        test = dataset.splits[self.dataset_split(dataset, number)].test
        return EvalSplit([Split(train, test)])

    def shortfall(self, row: Row, manifest: Manifest | None) -> str:
        return fewer_shots(self.k, row, row.record.classes)
