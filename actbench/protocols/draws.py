"""What the protocols share that train on a few videos of each class."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from actbench._utils.records import digest
from actbench.datasets.spec import PaperList, load_papers
from actbench.protocols.base import Protocol

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.datasets.paper_lists import Listed

Seed = Annotated[int, Field(ge=0, lt=2**32, description="Of the draws")]
Lists = Annotated[
    Literal["papers", "drawn"],
    Field(description="papers takes their lists where a dataset has them, and draws elsewhere"),
]


def paper_list(dataset: "Dataset", name: str, lists: str) -> PaperList | None:
    """Return a paper's list, if the dataset has one of that name and the user wants it."""
    if lists != "papers" or dataset.manifest.own:
        return None
    return load_papers(dataset.name).lists.get(name)


def listed_videos(dataset: "Dataset", wanted: PaperList, training_only: bool = True) -> "Listed":
    """Return what a paper's list names. Reading results never needs the downloader."""
    from actbench.datasets.paper_lists import read_list

    return read_list(dataset, wanted, training_only)


@dataclass(frozen=True)
class Draws(Protocol):
    """A protocol with several draws of k training videos a class from each of a dataset's splits.

    They are numbered split by split, so with 3 draws the number 4 is the first draw from split 2.
    """

    split_noun = "draw"

    k: Annotated[int, Field(ge=1, le=100_000, description="Training videos a class")] = 16
    draws: Annotated[int, Field(ge=1, le=100, description="From each split")] = 3
    seed: Seed = 0
    lists: Lists = "papers"

    @abstractmethod
    def paper_lists(self, dataset: "Dataset") -> list[PaperList]:
        """Return any draws of the papers from split 1, which take the place of all others."""

    def _split_and_draw(self, number: int) -> tuple[int, int]:
        split, draw = divmod(number - 1, self.draws)
        return split + 1, draw + 1

    def split_numbers(self, dataset: "Dataset") -> Sequence[int]:
        count = len(self.paper_lists(dataset)[: self.draws]) or self.draws * len(dataset.splits)
        return range(1, count + 1)

    def dataset_split(self, dataset: "Dataset", number: int) -> int:
        return self._split_and_draw(number)[0]

    def split_title(self, number: int, classes: Sequence[str]) -> str:
        split, draw = self._split_and_draw(number)
        return f"split {split}, draw {draw}"

    def drawn(self, dataset: "Dataset", number: int, classes: Collection[str]) -> tuple[str, ...]:
        """Return k training videos of each of those classes. A larger k adds to a smaller one's."""
        split, draw = self._split_and_draw(number)
        ids = sorted(
            dataset.splits[split].train,
            key=lambda video_id: digest([self.seed, split, draw, video_id]),
        )
        by_class = defaultdict(list)
        for video_id in ids:
            by_class[dataset.classes[dataset.videos[video_id].label]].append(video_id)
        return tuple(video_id for name in classes for video_id in by_class[name][: self.k])

    def notes(self, dataset: "Dataset") -> list[str]:
        if lists := self.paper_lists(dataset):
            return [f"{self.full_name} trains on {lists[0].paper}'s lists, from split 1."]
        for number, split in dataset.splits.items():
            sizes = Counter(dataset.videos[video_id].label for video_id in split.train)
            short = sum(sizes[label] < self.k for label in range(len(dataset.classes)))
            if short:
                return [
                    f"{short} of {len(dataset.classes)} classes have fewer than {self.k} training"
                    f" videos in split {number}, and give all that they have."
                ]
        return []
