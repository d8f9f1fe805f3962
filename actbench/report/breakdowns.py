"""Where a row goes wrong: between which classes, and on which kinds of video."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.text_table import Table, points
from actbench.results.rows import Row

_TAGGED_DATASETS = ("hmdb51", "jhmdb")
_TAGS = re.compile(
    r"_(?P<part>[a-z])_(?P<camera>[a-z]{2})_np\d+_(?P<view>[a-z]+)_(?P<quality>[a-z]+)_\d+$"
)
_TAG_TITLES = {
    "camera": ("Camera motion", {"nm": "still", "cm": "moving"}),
    "part": (
        "Visible body part",
        {"h": "head", "u": "upper body", "l": "lower body", "f": "full body"},
    ),
    "view": ("Viewpoint", {"fr": "front", "ba": "back", "le": "left", "ri": "right"}),
    "quality": ("Video quality", {"goo": "good", "med": "medium", "bad": "bad"}),
}


@dataclass(frozen=True)
class Mistake:
    truth: str
    guess: str
    share: float  # of the true class's test videos
    ids: list[str]  # one from each source comes first


def confusion(row: Row) -> tuple[list[str], Array]:
    """The classes, and counts (true, guessed) over all of the row's runs."""
    names = list(dict.fromkeys(name for run in row.runs for name in run.record.classes))
    if row.record.setup.pairs:
        names.sort()
    places, counts = {name: place for place, name in enumerate(names)}, np.zeros((len(names),) * 2)
    for run in row.runs:
        columns = np.array([places[name] for name in run.record.classes])
        np.add.at(counts, (columns[run.labels], columns[run.predictions]), 1)
    return names, counts


def commonest_mistakes(row: Row, count: int) -> list[Mistake]:
    made: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    tested = Counter(run.record.classes[label] for run in row.runs for label in run.record.labels)
    for run in row.runs:
        classes = run.record.classes
        for i in np.flatnonzero(~run.correct):
            made[classes[run.labels[i]], classes[run.predictions[i]]][run.record.ids[i]] += 1
    sources = {
        i: g for run in row.runs for i, g in zip(run.record.ids, run.record.groups, strict=True)
    }

    def varied(ids: Counter[str]) -> list[str]:
        often = [video_id for video_id, _ in ids.most_common()]
        firsts = {sources[video_id]: video_id for video_id in reversed(often)}
        return sorted(often, key=lambda video_id: firsts[sources[video_id]] != video_id)

    mistakes = [
        Mistake(truth, guess, ids.total() / tested[truth], varied(ids))
        for (truth, guess), ids in sorted(made.items())
    ]
    return sorted(mistakes, key=lambda mistake: -mistake.share)[:count]


def _by_tag(row: Row, kind: str) -> dict[str, dict[str, list[bool]]]:
    """For each value of the tag, the outcomes of each video."""
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for run in row.runs:
        for video_id, correct in zip(run.record.ids, run.correct.tolist(), strict=True):
            if tags := _TAGS.search(video_id):
                outcomes[tags[kind]][video_id].append(correct)
    return outcomes


def tag_tables(rows: Sequence[Row]) -> list[Table]:
    """HMDB51's authors put each clip's conditions in its file's name."""
    if rows[0].record.setup.dataset not in _TAGGED_DATASETS:
        return []
    tables = []
    for kind, (title, words) in _TAG_TITLES.items():
        found = [_by_tag(row, kind) for row in rows]
        tags = [tag for tag in dict.fromkeys([*words, *found[0]]) if tag in found[0]]
        lines = [
            [row.name, *(points(fmean(map(fmean, each[tag].values()))) for tag in tags)]
            for row, each in zip(rows, found, strict=True)
        ]
        headers = [f"{words.get(tag, tag)} ({len(found[0][tag]):,})" for tag in tags]
        tables.append(Table(title, ["Method", *headers], lines))
    return tables
