"""A protocol of your own: `actbench run length --protocol "one_out.py:OneOut[limit=5]"`."""

from dataclasses import dataclass

from actbench.plugin import Dataset, EvalSplit, Protocol, Split


@dataclass(frozen=True)
class OneOut(Protocol):
    summary = "Tests on one source group at a time, and trains on the others"
    limit: int = 100  # the most groups to test on

    def groups(self, dataset: Dataset) -> list[str]:
        return sorted({video.group for video in dataset.videos.values()})[: self.limit]

    def split_numbers(self, dataset: Dataset) -> range:
        return range(1, len(self.groups(dataset)) + 1)

    def dataset_split(self, dataset: Dataset, number: int) -> None:
        return None

    def split(self, dataset: Dataset, number: int) -> EvalSplit:
        group = self.groups(dataset)[number - 1]
        videos = dataset.videos.values()
        train = tuple(video.id for video in videos if video.group != group)
        test = tuple(video.id for video in videos if video.group == group)
        return EvalSplit([Split(train, test)])
