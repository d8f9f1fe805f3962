"""The CSP paper's tables, for runs on pairs of classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from actbench._utils.text_table import Table, best_in_bold, p_text, points
from actbench.errors import abbreviate
from actbench.metrics.base import TOP1
from actbench.metrics.row import PICKED, Row
from actbench.protocols.base import PValues, Ranking

_STAR_LEVELS = (0.05, 0.01)
_MAX_COLUMNS = 7  # and the controls


def missing_pairs(row: Row, classes: Sequence[str]) -> str:
    """Return which pairs of those classes a row lacks, in words, if it lacks any."""
    scored = {frozenset(run.record.classes) for run in row.runs}
    pairs = list(combinations(sorted(set(classes).union(*scored)), 2))
    missing = [" / ".join(pair) for pair in pairs if frozenset(pair) not in scored]
    if not missing:
        return ""
    return f"only {len(scored):,} of the {len(pairs):,} pairs (without {abbreviate(missing)})"


def _parameters(row: Row) -> dict[str, Any]:
    return row.record.config.parameters


def _in_order(rows: Sequence[Row]) -> list[Row]:
    """Return the rows by method, and then by their parameters."""

    def key(row: Row) -> Any:
        values = sorted(_parameters(row).items())
        return row.record.config.method, [(isinstance(v, str), v) for _, v in values], row.name

    return sorted(rows, key=key)


def _label(row: Row, among: Sequence[Row], without: Sequence[str] = ()) -> list[str]:
    """Return a row's method, and the parameters that tell it from that method's other rows."""
    method = row.record.config.method
    own = _parameters(row)
    fixed = [other for other in among if not other.record.chosen]
    siblings = [_parameters(other) for other in fixed if other.record.config.method == method]
    if row.record.chosen or siblings.count(own) > 1:  # they differ in something else, such as flow
        return [row.marked_name]
    words = [method]
    for name, value in sorted(own.items()):
        if name not in without and any(other.get(name) != value for other in siblings):
            words.append(value if isinstance(value, str) else f"{name}={value}")
    return [*words, f"({PICKED})"] if row.picked else words


def _summary(
    leaderboard: Ranking, families: dict[str, list[Row]], indices: dict[str, int]
) -> Table:
    """Return the best accuracy over q of each classifier and kind of feature."""
    lines = []
    for classifier, rows in families.items():
        columns = defaultdict(list)
        for row in rows:
            columns[" ".join(_label(row, rows, without=["q"]))].append(indices[row.name])
        for features, chosen in columns.items():
            values = leaderboard.blocks.values[:, chosen]
            best = values.max(axis=1).mean()
            mean_best = values.mean(axis=0).max()
            lines.append([classifier, features, points(best), points(mean_best)])
    return Table(
        "Summary, in percent",
        ["Classifier", "Features", "Best (picked\non test data)", "Mean best"],
        lines,
        text_columns=2,
        notes=[
            "Best picks q for each pair by its test accuracy, so it is optimistic."
            " Mean best picks one q for all the pairs, also by test accuracy.",
            *leaderboard.caveats,
        ],
    )


def class_sizes(leaderboard: Ranking) -> Iterator[Table]:
    """Yield the paper's Table 1, unless the dataset has changed since the runs."""
    manifest = leaderboard.manifest
    if manifest is None:
        return
    frames = defaultdict(list)
    for video in manifest.videos:
        frames[manifest.classes[video.label]].append(video.frames or 0)
    classes = sorted({name for run in leaderboard.rows[0].runs for name in run.record.classes})
    yield Table(
        "The classes, before each pair is cut to equal sizes",
        ["Class", "Videos", "Frames in\nthe longest"],
        [[name, f"{len(frames[name]):,}", f"{max(frames[name]):,}"] for name in classes],
    )


def accuracies(leaderboard: Ranking) -> Iterator[Table]:
    """Yield a table of accuracy by pair for each classifier, and a summary of them."""
    indices = {row.name: index for index, row in enumerate(leaderboard.rows)}
    controls = [row for row in _in_order(leaderboard.rows) if row.record.control]
    families: dict[str, list[Row]] = defaultdict(list)
    for row in _in_order(leaderboard.rows):
        if not row.record.control:
            families[str(_parameters(row).get("classifier", ""))].append(row)
    for classifier, rows in families.items() or [("", [])]:
        title = "Accuracy" if leaderboard.metric is TOP1 else leaderboard.metric.heading
        title += f" by pair with {classifier}" if classifier else " by pair"
        for start in range(0, max(len(rows), 1), _MAX_COLUMNS):
            shown = rows[start : start + _MAX_COLUMNS] + controls
            values = leaderboard.blocks.values[:, [indices[row.name] for row in shown]]
            lines = zip(
                [*leaderboard.blocks.names, "mean"], [*values, values.mean(axis=0)], strict=True
            )
            yield Table(
                f"{title}, in percent",
                ["Pair", *("\n".join(_label(row, rows + controls)) for row in shown)],
                [[name, *best_in_bold(line, list(map(points, line)))] for name, line in lines],
                notes=["The best of each line is marked.", *leaderboard.caveats],
            )
    families.pop("", None)
    if families:
        yield _summary(leaderboard, families, indices)


def _starred(p: float) -> str:
    return p_text(p) + "*" * sum(p < level for level in _STAR_LEVELS)


def csp_against_hof(leaderboard: Ranking, p_values: PValues, title: str) -> Table | None:
    """Return the paper's table of p-values, or None unless the rows are those of CSP and HOF."""
    rows = _in_order([row for row in leaderboard.rows if row.name in p_values])
    csp = [row for row in rows if row.record.config.method == "csp"]
    hof = [row for row in rows if row.record.config.method == "hof"]
    if not csp or not hof or len(csp) + len(hof) < len(rows):
        return None
    return Table(
        f"{title}. The paper's p-values, of CSP against HOF",
        ["Model", *("\n".join(_label(row, rows)) for row in hof)],
        [
            [
                " ".join(_label(a, rows)),
                *(_starred(p_values[a.name][b.name]) for b in hof),
            ]
            for a in csp
        ],
        notes=[
            "As the paper marks them, * is under 0.05 and ** is under 0.01.",
            *leaderboard.caveats,
        ],
    )
