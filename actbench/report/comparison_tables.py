"""What a comparison says, as tables."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from actbench._utils.progress import ranges_text
from actbench._utils.text_table import Table, p_text, percent, points
from actbench.experiment.metrics import METRIC_TITLES
from actbench.report import pair_tables
from actbench.results.comparison import Comparison, Leaderboard
from actbench.results.evidence import CLASS_PAIRS
from actbench.results.rows import Row
from actbench.stats.nemenyi import Nemenyi

_MAX_FOR_ALL_PAIRS = 8


def _number(board: Leaderboard) -> Callable[[float], str]:
    """Accuracies are shown in points, and a user's numbers in their own unit."""
    return points if board.rank_by else lambda value: f"{value:z.4g}"


def _span(board: Leaderboard, low: float, high: float) -> str:
    return " to ".join(map(_number(board), (low, high)))


def _optional(fraction: float | None, text: Callable[[float], str] = percent) -> str:
    return "" if fraction is None else text(fraction)


def _count_text(counts: list[int]) -> str:
    return "-".join(map(str, sorted({min(counts), max(counts)})))


def _run_leaderboard(board: Leaderboard, title: str, short: bool) -> Table:
    rows, metric = board.rows, board.rank_by or "top1"
    starts = [row.record.provenance.pretraining or "none" for row in rows]
    named = [start for start in dict.fromkeys(starts) if short and start != "none"]
    keys = {start: f"({number})" for number, start in enumerate(named, 1)}
    columns = {
        "Method": [row.name + " (control)" * row.record.control for row in rows],
        "Pre-\ntrained": [keys.get(start, start) for start in starts],
        "Pairs" if rows[0].record.setup.pairs else "Splits": [ranges_text(r.splits) for r in rows],
        "Seeds": [_count_text(row.seeds_per_split) for row in rows],
    }
    for each, header in (("top1", "Top-1"), ("mean_class_accuracy", "Mean\nclass")):
        columns[header] = [percent(row.score(each)) for row in rows]  # type: ignore[arg-type]
        if each == metric:
            columns["95%\ninterval"] = [_span(board, *s.interval) for s in board.entries]
            if any(spreads := [_optional(row.seed_spread(metric), points) for row in rows]):
                columns["Seed\nSD"] = spreads
    notes = [f"{key} {start}" for start, key in keys.items()]
    if board.published:
        columns["Pub-\nlished"] = [_optional(board.published_figure(row)) for row in rows]
        notes.append(
            f"Published: {METRIC_TITLES[board.published.metric]} in {board.published.source}."
        )
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), 3, notes)


def leaderboard(board: Leaderboard, short: bool = True) -> Table:
    """`short` moves the names of pretrained weights to notes."""
    by = (
        METRIC_TITLES[board.rank_by]
        if board.rank_by
        else "mean" + ", lowest first" * (board.sign < 0)
    )
    title = f"Leaderboard: {board.title}, by {by}"
    if board.rows:
        return _run_leaderboard(board, title, short)
    lines = [[s.name, _number(board)(s.score), _span(board, *s.interval)] for s in board.entries]
    return Table(title, ["Method", "Mean", "95% interval"], lines)


def by_split(board: Leaderboard) -> Iterator[Table]:
    if not board.rows or len(splits := board.rows[0].splits) < 2:
        return
    metric = board.rank_by or "top1"
    published = bool(board.published and board.published.by_split)

    def cells(row: Row) -> list[str]:
        return [percent(row.score(metric))] + [_optional(board.published_figure(row))] * published

    yield Table(
        f"By split: {METRIC_TITLES[metric]}",
        ["Method", *(h for k in splits for h in [f"Split {k}"] + ["Pub-\nlished"] * published)],
        [[row.name, *(c for k in splits for c in cells(row.on([k])))] for row in board.rows],
    )


def mean_ranks(comparison: Comparison, test: Nemenyi) -> Table:
    f_text = "unbounded" if test.f_statistic is None else f"{test.f_statistic:.2f}"
    return Table(
        f"Friedman, with {test.blocks} {comparison.block_kind} as blocks",
        ["Method", "Mean rank"],
        [
            [comparison.tested[i], f"{test.ranks[i]:.2f}"]
            for i in np.argsort(test.ranks, kind="stable")
        ],
        notes=[
            f"Chi-squared = {test.statistic:.2f}, p = {test.p:.3g}."
            f" Iman-Davenport F = {f_text}, p = {test.f_p:.3g}."
        ],
    )


def test_title(comparison: Comparison) -> str:
    test = comparison.test
    assert test
    if isinstance(test, Nemenyi):
        return f"Nemenyi at {test.alpha:g}: critical difference = {test.critical_difference:.2f}"
    name = "Paired sign-flip" if comparison.test_name == "paired" else "Wilcoxon"
    return f"{name} test on {test.blocks:,} {comparison.block_kind}, with Holm at {test.alpha:g}"


def pairwise(comparison: Comparison) -> Table:
    test = comparison.test
    assert test
    names, board, better = comparison.tested, comparison.board, test.better
    order = (
        np.argsort(test.ranks, kind="stable") if isinstance(test, Nemenyi) else range(len(names))
    )
    pairs, notes = list(combinations(order, 2)), []
    if len(names) > _MAX_FOR_ALL_PAIRS:
        pairs = pairs[: len(names) - 1]
        notes = [
            "Only the leader's pairs are shown. JSON, CSV and `actbench report` have them all."
        ]
    columns = {"Method": [names[a] for a, _ in pairs], "Against": [names[b] for _, b in pairs]}
    title = test_title(comparison)
    if notes:
        title += f": {columns.pop('Method')[0]}"
    if comparison.has_verdicts:
        columns["Verdict"] = [
            "better" if better[a, b] else "worse" if better[b, a] else "unclear" for a, b in pairs
        ]
    text_columns = len(columns)
    if isinstance(test, Nemenyi):
        columns["Rank gap"] = [f"{test.ranks[b] - test.ranks[a]:.2f}" for a, b in pairs]
    elif comparison.test_name == "paired":
        gaps = [(board.sign * test.leads[pair], test.margins[pair]) for pair in pairs]
        columns["Gap"] = [_number(board)(gap) for gap, _ in gaps]
        columns["95%\ninterval"] = [_span(board, gap - m, gap + m) for gap, m in gaps]
    columns["p"] = [p_text(test.p_values[pair]) for pair in pairs]
    return Table(
        title, list(columns), list(zip(*columns.values(), strict=True)), text_columns, notes
    )


def tables(comparison: Comparison) -> Iterator[Table]:
    board, test = comparison.board, comparison.test
    yield leaderboard(board)
    on_pairs = board.blocks.kind == CLASS_PAIRS
    yield from pair_tables.accuracies(board) if on_pairs else by_split(board)
    if isinstance(test, Nemenyi):
        yield mean_ranks(comparison, test)
        if on_pairs and (table := pair_tables.csp_against_hof(comparison, test_title(comparison))):
            yield table
            return
    if test:
        yield pairwise(comparison)
