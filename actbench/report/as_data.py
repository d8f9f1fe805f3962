"""A comparison for programs and spreadsheets: JSON and CSV."""

import csv
import io
import re
from typing import Any

import numpy as np

from actbench._utils.arrays import Array
from actbench.results.comparison import Comparison, Leaderboard, LeaderboardEntry
from actbench.results.rows import Row
from actbench.stats.nemenyi import Nemenyi

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def _accuracies(row: Row) -> dict[str, float]:
    return {metric: row.score(metric) for metric in ("top1", "mean_class_accuracy")}


def _published(board: Leaderboard, row: Row) -> dict[str, Any] | None:
    if not board.published or (value := board.published_figure(row)) is None:
        return None
    return {"value": value, "metric": board.published.metric, "source": board.published.source}


def _standing(board: Leaderboard, standing: LeaderboardEntry) -> dict[str, Any]:
    line = {"name": standing.name, "score": standing.score, "interval": list(standing.interval)}
    if not (row := standing.row):
        return {"method": standing.name} | line
    record, setup = row.record, row.record.setup
    return line | {
        "method": setup.method,
        "recipe": setup.recipe,
        "dataset": setup.dataset,
        "dataset_digest": setup.dataset_digest,
        "splits": row.splits,
        "seeds": row.seeds,
        **_accuracies(row),
        "seed_spread": row.seed_spread(board.rank_by or "top1"),
        "by_split": {str(split): _accuracies(row.on([split])) for split in row.splits},
        "pairs": {str(k): classes for k, classes in row.pairs.items()} if row.pairs else None,
        "flow": record.provenance.flow,
        "pretraining": record.provenance.pretraining,
        "control": record.control,
        "partial": record.partial,
        "excluded": list(record.excluded),
        "generated": record.generated,
        "validation": setup.validation,
        "uses_test_labels": setup.uses_test_labels,
        "published": _published(board, row),
    }


def _test(comparison: Comparison) -> dict[str, Any] | None:
    if not (test := comparison.test):
        return None
    names = comparison.tested

    def by_names(matrix: Array) -> dict[str, dict[str, Any]]:
        return {
            name: {other: value for other, value in zip(names, line, strict=True) if other != name}
            for name, line in zip(names, matrix.tolist(), strict=True)
        }

    better = {
        name: [o for o, wins in line.items() if wins]
        for name, line in by_names(test.better).items()
    }
    found = {
        "name": comparison.test_name,
        "blocks": test.blocks,
        "block_kind": comparison.block_kind,
        "alpha": test.alpha,
        "p_values": by_names(test.p_values),
        "better": better if comparison.has_verdicts else None,
    }
    if isinstance(test, Nemenyi):
        return found | {
            "friedman": {"statistic": test.statistic, "p": test.p},
            "iman_davenport": {"statistic": test.f_statistic, "p": test.f_p},
            "critical_difference": test.critical_difference,
            "ranks": dict(zip(names, test.ranks.tolist(), strict=True)),
        }
    found["unadjusted_p_values"] = by_names(test.unadjusted)
    if comparison.test_name == "paired":
        gaps = comparison.board.sign * test.leads
        found["differences"] = by_names(gaps)
        found["intervals"] = by_names(np.dstack([gaps - test.margins, gaps + test.margins]))
    return found


def as_json(comparison: Comparison) -> dict[str, Any]:
    board = comparison.board
    return {
        "leaderboard": [_standing(board, each) for each in board.entries],
        "ranked_by": board.rank_by,
        "test": _test(comparison),
        "notes": comparison.notes,
    }


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_csv(comparison: Comparison) -> str:
    """A line for each row of the leaderboard, with its p-value against each other one."""
    data = as_json(comparison)
    test, lines = data["test"] or {}, []
    for row in data["leaderboard"]:
        name, (low, high) = row["name"], row["interval"]
        line = {"name": name, "score": row["score"], "interval_low": low, "interval_high": high}
        nested = ("interval", "by_split", "pairs", "excluded", "published", "dataset_digest")
        line |= {key: value for key, value in row.items() if key not in nested}
        if comparison.board.published:
            line |= {
                f"published_{k}": (row["published"] or {}).get(k)
                for k in ("value", "metric", "source")
            }
        if "ranks" in test:
            line["mean_rank"] = test["ranks"].get(name)
        p_values = test.get("p_values", {}).get(name, {})
        lines.append(
            line | {f"{test['name']}_p_vs_{o}": p_values.get(o) for o in comparison.tested}
        )
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([lines[0], *(map(_cell, line.values()) for line in lines)])
    return text.getvalue()
