"""The dataset's own splits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from actbench.protocols.base import EvalSplit, Protocol
from actbench.protocols.registry import register

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset


@register
@dataclass(frozen=True)
class Official(Protocol):
    """Trains on each split's training videos, and scores its test videos."""

    name = "official"
    summary = "The dataset's own splits"

    def split(self, dataset: "Dataset", number: int) -> EvalSplit:
        return EvalSplit([dataset.splits[number]])

    @property
    def marks(self) -> list[str]:
        return []
