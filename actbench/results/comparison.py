"""A leaderboard and its significance test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from actbench._utils.progress import counted
from actbench.errors import InputError, lookup, some
from actbench.experiment.metrics import Metric
from actbench.experiment.tasks import Published
from actbench.results.evidence import CLASS_PAIRS, Blocks, blocks_of, outcomes_of
from actbench.results.rows import Row, rank, splits_text
from actbench.results.selection import Selection, chosen_rows
from actbench.results.user_table import read_table
from actbench.stats.nemenyi import Nemenyi, nemenyi
from actbench.stats.paired import Outcomes, accuracy_interval, mean_interval, paired
from actbench.stats.pairwise import Pairwise
from actbench.stats.wilcoxon import wilcoxon
from actbench.workspace import Workspace

TestName = Literal["paired", "nemenyi", "wilcoxon"]
MAX_TESTED = 500


@dataclass(frozen=True)
class LeaderboardEntry:
    name: str
    score: float
    interval: tuple[float, float]
    tested: bool = True
    row: Row | None = None  # None for a column of a table


@dataclass(frozen=True)
class Leaderboard:
    """Methods, best first, and what a test needs of each. Higher is better unless `sign` is -1."""

    title: str
    entries: list[LeaderboardEntry]
    blocks: Blocks
    outcomes: Outcomes
    notes: list[str]
    rank_by: Metric | None = None  # None for a user's table
    published: Published | None = None
    sign: int = 1

    @property
    def rows(self) -> list[Row]:
        return [each.row for each in self.entries if each.row]

    def published_figure(self, row: Row) -> float | None:
        method = row.record.setup.method
        return self.published.figure(method, row.splits) if self.published else None


@dataclass(frozen=True)
class Comparison:
    board: Leaderboard
    test_name: TestName
    tested: list[str]  # in the order of the test's arrays
    test: Nemenyi | Pairwise | None
    block_kind: str
    notes: list[str]

    @property
    def has_verdicts(self) -> bool:
        """Pairs that share a class are not independent blocks."""
        return self.block_kind != CLASS_PAIRS


def run_board(workspace: Workspace, wanted: Selection) -> Leaderboard:
    rank_by, published = (
        (wanted.task.rank_by, wanted.task.published) if wanted.task else ("top1", None)
    )
    rows, notes = chosen_rows(workspace, wanted)
    rows, more_notes = rank(rows, wanted.splits, rank_by)
    outcomes = outcomes_of(rows, rank_by)
    videos = len({video_id for run in rows[0].runs for video_id in run.record.ids})
    entries = [
        LeaderboardEntry(
            row.name,
            row.score(rank_by),
            accuracy_interval(shares, outcomes.weights, videos),
            bool(wanted.names) or not row.record.control,
            row,
        )
        for row, shares in zip(rows, outcomes.shares.T, strict=True)
    ]
    blocks, title = blocks_of(rows, rank_by), rows[0].record.dataset_title
    return Leaderboard(title, entries, blocks, outcomes, notes + more_notes, rank_by, published)


def _board_of_blocks(
    title: str, names: Sequence[str], blocks: Blocks, notes: list[str], sign: int = 1
) -> Leaderboard:
    means = blocks.values.mean(axis=0)
    order = sorted(range(len(names)), key=lambda index: (-sign * means[index], names[index]))
    entries = [
        LeaderboardEntry(names[i], float(means[i]), mean_interval(blocks.values[:, i]))
        for i in order
    ]
    blocks = replace(blocks, values=blocks.values[:, order])
    return Leaderboard(
        title, entries, blocks, Outcomes.of_blocks(sign * blocks.values), notes, sign=sign
    )


def table_board(
    path: Path, names: Sequence[str] = (), lower_is_better: bool = False
) -> Leaderboard:
    methods, blocks, notes = read_table(path)
    places = {name: place for place, name in enumerate(methods)}
    chosen = list(dict.fromkeys(names or methods))
    blocks = replace(blocks, values=blocks.values[:, [lookup(places, n, "column") for n in chosen]])
    return _board_of_blocks(path.name, chosen, blocks, notes, -1 if lower_is_better else 1)


def datasets_board(workspace: Workspace, datasets: Sequence[str], wanted: Selection) -> Leaderboard:
    """The rows that all the datasets have, with each dataset as a block."""
    boards = [run_board(workspace, replace(wanted, dataset=name)) for name in datasets]
    scores = [{each.name: each.score for each in board.entries} for board in boards]
    everywhere = [each for each in boards[0].entries if all(each.name in found for found in scores)]
    if not everywhere:
        raise InputError(f"No row has runs on all of {', '.join(datasets)}.")
    names = [each.name for each in everywhere]
    titles = [f"{board.title}, {splits_text(board.rows[0])}" for board in boards]
    notes = [f"{board.title}: {note}" for board in boards for note in board.notes]
    if lacking := sorted(set().union(*scores).difference(names)):
        notes.append(f"Left out, for lack of runs on every dataset: {some(lacking, 10)}.")
    blocks = Blocks("datasets", titles, np.array([[found[n] for n in names] for found in scores]))
    board = _board_of_blocks("; ".join(titles), names, blocks, notes)
    tested = {each.name: each.tested for each in everywhere}
    entries = [
        replace(s, tested=tested[s.name], interval=(max(s.interval[0], 0), min(s.interval[1], 1)))
        for s in board.entries
    ]
    return replace(board, entries=entries, rank_by="top1")


def _seed_note(rows: Sequence[Row]) -> str:
    single = [row.name for row in rows if max(row.seeds_per_split) == 1]
    if not single:
        return "The test includes the variance between seeds."
    which = "one seed" if len(single) == len(rows) else f"one seed for {some(single)}"
    return f"With {which}, a verdict is about these trained models only, not about their methods."


def compare(board: Leaderboard, test_name: TestName = "paired", alpha: float = 0.05) -> Comparison:
    places = [place for place, each in enumerate(board.entries) if each.tested]
    by_group, notes = test_name == "paired" and bool(board.rows), list(board.notes)
    kind = "source groups" if by_group else board.blocks.kind
    count = len(board.outcomes.weights if by_group else board.blocks.names)
    if len(places) > MAX_TESTED:
        raise InputError(
            f"A test takes {MAX_TESTED} methods at most, not {len(places):,}. Name some."
        )
    if len(places) < 2:
        remedy = "Run another method" + ", or name a control" * (len(board.entries) > len(places))
        notes.append(f"A test needs at least 2 methods, and has {len(places)}. {remedy}.")
        return Comparison(board, test_name, [], None, kind, notes)
    if count < 2:
        notes.append(f"This test needs at least 2 {kind}, and has 1.")
        return Comparison(board, test_name, [], None, kind, notes)
    test: Nemenyi | Pairwise
    if test_name == "paired":
        test = paired(board.outcomes.only(places), alpha)
    else:
        table = board.sign * board.blocks.values[:, places]
        test = nemenyi(table, alpha) if test_name == "nemenyi" else wilcoxon(table, alpha)
    tested = [board.entries[place] for place in places]
    if len(tested) < len(board.entries):
        notes.append("Controls are tested only when named, as each added row weakens the test.")
    if by_group:
        notes.append(_seed_note([each.row for each in tested if each.row]))
    if kind == CLASS_PAIRS:
        notes.append(
            "Taking pairs as blocks is the CSP paper's procedure. Pairs share classes, so these"
            " p-values are too small, and give no verdict. For verdicts use --test paired."
        )
    elif test.too_few_blocks:
        notes.append(
            f"With only {count} {kind} for {counted(len(tested), 'method')},"
            " no pair can differ significantly."
        )
    return Comparison(board, test_name, [each.name for each in tested], test, kind, notes)
