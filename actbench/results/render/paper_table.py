"""A leaderboard as a paper prints it: the best in bold, ± over seeds, and marks of significance."""

from itertools import compress

from actbench._utils.text_table import Bold, Table, best_in_bold, points
from actbench.metrics.base import Metric
from actbench.results.leaderboard import Leaderboard
from actbench.results.picking import picked_notes
from actbench.results.render.comparison_tables import (
    PUBLISHED,
    count_text,
    leaderboard_table,
    metric_header,
    table_of,
    test_title,
)
from actbench.results.rows import splits_text
from actbench.results.significance import TRAINED_MODELS, TestedLeaderboard


def _paper_cells(leaderboard: Leaderboard, metric: Metric, beaten: list[str]) -> list[str]:
    """Return each row's score with the best in bold, its spread over seeds, and any dagger."""
    scores = [row.score(metric) for row in leaderboard.rows]
    cells = []
    for row, text in zip(
        leaderboard.rows, best_in_bold(scores, list(map(points, scores))), strict=True
    ):
        spread = row.seed_spread(metric)
        cell = text if spread is None else f"{text} ± {points(spread)}"
        if metric == leaderboard.rank_by and row.name in beaten:
            cell += "†"
        cells.append(Bold(cell) if isinstance(text, Bold) else cell)
    return cells


def _beaten(comparison: TestedLeaderboard) -> list[str]:
    """Return the rows that differ significantly from the baseline, or else trail the leader."""
    test = comparison.test
    if not test or not comparison.has_verdicts:
        return []
    marks = test.better_models[0]
    if test.family.baseline is not None:
        marks = (test.better_models | test.better_models.T)[test.family.baseline]
    return list(compress(comparison.tested, marks))


def paper_table(comparison: TestedLeaderboard) -> Table:
    """Return the leaderboard as a paper would print it."""
    leaderboard = comparison.leaderboard
    plain = leaderboard_table(leaderboard)
    beaten = _beaten(comparison)
    notes = ["The best is in bold."]
    if leaderboard.rows:
        columns = {
            header: [line[number] for line in plain.rows]
            for number, header in enumerate(plain.headers)
            if number < 2 or header == PUBLISHED
        }
        published = columns.pop(PUBLISHED, None)
        for metric in leaderboard.shown_metrics:
            columns[f"{metric_header(metric)} (%)"] = _paper_cells(leaderboard, metric, beaten)
        if published:
            columns[PUBLISHED] = published
        notes.append(f"Scores are on {splits_text(leaderboard.rows[0])}.")
        if seeds := [
            len(entry.seed_scores) for entry in leaderboard.entries if len(entry.seed_scores) > 1
        ]:
            notes.append(f"± is the standard deviation over {count_text(seeds)} seeds.")
    else:
        names, means, intervals = map(list, zip(*plain.rows, strict=True))
        scores = [entry.score for entry in leaderboard.entries]
        means = best_in_bold(scores, means, leaderboard.sign)
        marked = [
            f"{mean}†" if entry.name in beaten else mean
            for entry, mean in zip(leaderboard.entries, means, strict=True)
        ]
        columns = dict(zip(plain.headers, (names, marked, intervals), strict=True))
    if beaten:
        relation = f"worse than {comparison.tested[0]}"
        if comparison.against:
            relation = f"different from {comparison.against}"
        notes.append(f"† is significantly {relation}: {test_title(comparison)}.")
        if comparison.one_seed:
            notes.append(f"With one seed, that is about {TRAINED_MODELS} only.")
        reference = comparison.tested.index(comparison.against or comparison.tested[0])
        is_noisy = comparison.within_seed_noise[reference]
        if noisy := [name for name in compress(comparison.tested, is_noisy) if name in beaten]:
            notes.append(f"For {', '.join(noisy)}, seeds vary, so it is about {TRAINED_MODELS}.")
    picked = picked_notes(row for entry in leaderboard.entries for row in entry.rows)
    text_columns = 2 if leaderboard.rows else 1
    return table_of(plain.title, columns, text_columns, [*notes, *plain.notes, *picked])
