"""The CSP paper's tables, for runs on pairs of classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from actbench._utils.text_table import Table, p_text, points
from actbench.results.comparison import Comparison, Leaderboard
from actbench.results.rows import Row

_MAX_COLUMNS = 7  # and the controls


def _parameters(row: Row) -> dict[str, Any]:
    return row.record.setup.parameters


def _in_order(rows: Sequence[Row]) -> list[Row]:
    def key(row: Row) -> Any:
        values = sorted(_parameters(row).items())
        return row.record.setup.method, [(isinstance(v, str), v) for _, v in values], row.name

    return sorted(rows, key=key)


def _label(row: Row, among: Sequence[Row], without: Sequence[str] = ()) -> list[str]:
    """Its method, and the parameters that tell it from that method's other rows."""
    method, own = row.record.setup.method, _parameters(row)
    kin = [_parameters(each) for each in among if each.record.setup.method == method]
    if kin.count(own) > 1:  # they differ in something else, such as flow
        return [row.name]
    varying = [k for k in sorted(own) if k not in without and any(p.get(k) != own[k] for p in kin)]
    return [method, *(own[k] if isinstance(own[k], str) else f"{k}={own[k]}" for k in varying)]


def _summary(board: Leaderboard, families: dict[str, list[Row]], places: dict[str, int]) -> Table:
    lines = []
    for classifier, rows in families.items():
        columns = defaultdict(list)
        for row in rows:
            columns[" ".join(_label(row, rows, without=["q"]))].append(places[row.name])
        for features, chosen in columns.items():
            values = board.blocks.values[:, chosen]
            best, mean_best = values.max(axis=1).mean(), values.mean(axis=0).max()
            lines.append([classifier, features, points(best), points(mean_best)])
    return Table(
        "Summary, in percent",
        ["Classifier", "Features", "Best (picked\non test data)", "Mean best"],
        lines,
        text_columns=2,
        notes=[
            "Best picks q for each pair by its test accuracy, so it is optimistic."
            " Mean best picks one q for all the pairs, also by test accuracy."
        ],
    )


def accuracies(board: Leaderboard) -> Iterator[Table]:
    """A table for each classifier, and a summary of them."""
    places = {row.name: place for place, row in enumerate(board.rows)}
    controls = [row for row in _in_order(board.rows) if row.record.control]
    families: dict[str, list[Row]] = defaultdict(list)
    for row in _in_order(board.rows):
        if not row.record.control:
            families[str(_parameters(row).get("classifier", ""))].append(row)
    for classifier, rows in families.items() or [("", [])]:
        for start in range(0, max(len(rows), 1), _MAX_COLUMNS):
            shown = rows[start : start + _MAX_COLUMNS] + controls
            values = board.blocks.values[:, [places[row.name] for row in shown]]
            lines = zip([*board.blocks.names, "mean"], [*values, values.mean(axis=0)], strict=True)
            yield Table(
                f"Accuracy by pair{f' with {classifier}' * bool(classifier)}, in percent",
                ["Pair", *("\n".join(_label(row, rows + controls)) for row in shown)],
                [[name, *map(points, line)] for name, line in lines],
            )
    families.pop("", None)
    if families:
        yield _summary(board, families, places)


def csp_against_hof(comparison: Comparison, title: str) -> Table | None:
    test = comparison.test
    assert test
    places = {name: place for place, name in enumerate(comparison.tested)}
    rows = _in_order([row for row in comparison.board.rows if row.name in places])
    csp, hof = ([row for row in rows if row.record.setup.method == m] for m in ("csp", "hof"))
    if not csp or not hof or len(csp) + len(hof) < len(rows):
        return None
    return Table(
        f"{title}. The paper's p-values, of CSP against HOF",
        ["Model", *("\n".join(_label(row, rows)) for row in hof)],
        [
            [
                " ".join(_label(a, rows)),
                *(p_text(test.p_values[places[a.name], places[b.name]]) for b in hof),
            ]
            for a in csp
        ],
    )
