"""What a comparison says, as tables of text for a terminal, a page or a paper."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, compress

import numpy as np

from actbench._utils.progress import ranges_text
from actbench._utils.text_table import Bold, Table, best_in_bold, p_text, percent, points
from actbench.metrics.base import MEAN_CLASS_ACCURACY, METRICS, Metric
from actbench.metrics.row import Row, class_report
from actbench.protocols.base import Protocol, own_metrics
from actbench.protocols.registry import protocol_of, split_title
from actbench.results.leaderboard import Leaderboard, LeaderboardEntry
from actbench.results.rows import SEEN_KINETICS, picked_notes, splits_text
from actbench.results.significance import TRAINED_MODELS, TestedLeaderboard
from actbench.stats.paired import Pairwise
from actbench.stats.rank_tests import Nemenyi

_MAX_FOR_ALL_PAIRS = 8
_MAX_SPLIT_COLUMNS = 10
PUBLISHED = "Pub-\nlished"


def metric_header(metric: Metric) -> str:
    """Return the heading of a metric's column, which is kept narrow."""
    return "Mean\nclass" if metric is MEAN_CLASS_ACCURACY else metric.heading.replace(" ", "\n", 1)


def table_of(
    title: str, columns: Mapping[str, Sequence[str]], text_columns: int, notes: Sequence[str]
) -> Table:
    """Return a table from its columns, by header."""
    rows = list(zip(*columns.values(), strict=True))
    return Table(title, list(columns), rows, text_columns, notes)


def _interval_text(leaderboard: Leaderboard, low: float, high: float) -> str:
    return f"{leaderboard.score_text(low)} to {leaderboard.score_text(high)}"


def _optional(value: float | None, text: Callable[[float], str] = percent) -> str:
    """Return a number as text, or an empty cell if there is none."""
    if value is None or np.isnan(value):
        return ""
    return text(value)


def count_text(counts: list[int]) -> str:
    """Return the range of some counts, such as 3 or 1-3."""
    return "-".join(map(str, sorted({min(counts), max(counts)})))


def _row_title(row: Row) -> str:
    title = row.marked_name
    if row.record.control:
        title += " (control)"
    if row.record.seen_kinetics:
        title += f" ({SEEN_KINETICS})"
    return title


def _entry_title(entry: LeaderboardEntry) -> str:
    seen_kinetics = any(row.record.seen_kinetics for row in entry.rows)
    return f"{entry.marked_name} ({SEEN_KINETICS})" if seen_kinetics else entry.marked_name


def _runs_table(leaderboard: Leaderboard, title: str) -> Table:
    """Return the leaderboard of one dataset's runs."""
    rows = leaderboard.rows
    pretrainings = [row.record.provenance.pretraining or "none" for row in rows]
    named = [name for name in dict.fromkeys(pretrainings) if name != "none"]
    footnotes = {name: f"({number})" for number, name in enumerate(named, 1)}
    columns = {
        "Method": list(map(_row_title, rows)),
        "Pre-\ntrained": [footnotes.get(name, name) for name in pretrainings],
        f"{protocol_of(rows[0].record).split_noun.capitalize()}s": [
            ranges_text(r.splits) for r in rows
        ],
        "Seeds": [count_text(row.seeds_per_split) for row in rows],
    }
    for metric in leaderboard.shown_metrics:
        columns[metric_header(metric)] = [percent(row.score(metric)) for row in rows]
        if metric == leaderboard.rank_by:
            columns["95%\ninterval"] = [
                _interval_text(leaderboard, *entry.interval) for entry in leaderboard.entries
            ]
            spreads = [_optional(row.seed_spread(metric), points) for row in rows]
            if any(spreads):
                columns["Seed\nSD"] = spreads
    notes = [f"{mark} Pretrained: {pretraining}." for pretraining, mark in footnotes.items()]
    if rows[0].pooled:
        notes.append("No two folds share a test video, so their videos are pooled.")
    published = leaderboard.published
    if published:
        columns[PUBLISHED] = [_optional(leaderboard.published_figure(row)) for row in rows]
        notes.append(f"Published: {METRICS[published.metric].title} in {published.source}.")
    return table_of(title, columns, text_columns=3, notes=notes)


def leaderboard_table(leaderboard: Leaderboard) -> Table:
    """Return the leaderboard. The names of pretrained weights are in its notes."""
    if leaderboard.rank_by:
        order = leaderboard.rank_by.title
    elif leaderboard.sign < 0:
        order = "mean, lowest first"
    else:
        order = "mean"
    title = f"Leaderboard: {leaderboard.title}, by {order}"
    if leaderboard.rows:
        return _runs_table(leaderboard, title)
    lines = [
        [
            _entry_title(entry),
            leaderboard.score_text(entry.score),
            _interval_text(leaderboard, *entry.interval),
        ]
        for entry in leaderboard.entries
    ]
    return Table(title, ["Method", "Mean", "95% interval"], lines)


def _by_split(leaderboard: Leaderboard) -> Iterator[Table]:
    """Yield the table of each row's score on each split, if there are several splits."""
    rows = leaderboard.rows
    if not rows or not 2 <= len(rows[0].splits) <= _MAX_SPLIT_COLUMNS:
        return
    metric = leaderboard.metric
    headers = ["Method"]
    columns = [[row.marked_name for row in rows]]
    for split in rows[0].splits:
        on_split = [row.on([split]) for row in rows]
        headers.append(split_title(rows[0].on([split]).record).capitalize().replace(", ", "\n"))
        columns.append([percent(row.score(metric)) for row in on_split])
        if leaderboard.published and leaderboard.published.by_split:
            headers.append(PUBLISHED)
            columns.append([_optional(leaderboard.published_figure(row)) for row in on_split])
    yield Table(f"By split: {metric.title}", headers, list(zip(*columns, strict=True)))


def _choices(leaderboard: Leaderboard) -> Iterator[Table]:
    """Yield the table of what each split chose, if any row had several settings."""
    lines = []
    for row in (row for row in leaderboard.rows if row.record.chosen):
        for split in row.splits:
            records = [run.record for run in row.on([split]).runs]
            seeds = defaultdict(list)
            for record in records:
                seeds[record.chosen].append(record.seed)
            lines += [
                [row.marked_name, split_title(records[0]), ranges_text(sorted(numbers)), chosen]
                for chosen, numbers in seeds.items()
            ]
    if lines:
        title = "Settings, as each split chose them on its training videos"
        yield Table(title, ["Method", "Split", "Seeds", "Chosen"], lines, text_columns=4)


def _references(leaderboard: Leaderboard) -> Iterator[Table]:
    """Yield the table of what papers report for their own models, if the task has any."""
    references = leaderboard.references
    metrics = list(dict.fromkeys(name for reference in references for name in reference.figures))
    lines = [
        [
            reference.model,
            reference.source,
            *(_optional(reference.figures.get(n), "{:.1f}%".format) for n in metrics),
        ]
        for reference in references
    ]
    if lines:
        title = "Published for other models on the whole dataset, and not measured here"
        yield Table(title, ["Model", "Source", *metrics], lines, text_columns=2)


def score_tables(leaderboard: Leaderboard) -> Iterator[Table]:
    """Yield the protocol's own tables, or else those of its metrics and of each split."""
    protocol = leaderboard.protocol
    if not protocol:
        return
    own = protocol.tables(leaderboard)
    if own is not None:
        yield from own
    else:
        yield from _metrics(leaderboard, protocol)
        yield from _by_split(leaderboard)
    yield from _choices(leaderboard)
    yield from _references(leaderboard)
    if leaderboard.findings:
        lines = [[finding] for finding in leaderboard.findings]
        yield Table("Published, and not measured here", ["The paper's findings"], lines)


def _metrics(leaderboard: Leaderboard, protocol: Protocol) -> Iterator[Table]:
    """Yield the table of a protocol's own metrics, if it has any."""
    if metrics := own_metrics(protocol):
        lines = [
            [row.marked_name, *(_optional(row.score(metric)) for metric in metrics.values())]
            for row in leaderboard.rows
        ]
        yield Table(f"The metrics of {protocol.full_name}", ["Method", *metrics], lines)


def class_table(row: Row) -> Table:
    """Return a row's precision, recall and F1 on each class."""
    lines = [
        [
            line["class"],
            *(_optional(line[score]) for score in ("precision", "recall", "f1")),
            f"{line['count']:,}",
        ]
        for line in class_report(row)
    ]
    headers = ["Class", "Precision", "Recall", "F1", "Videos"]
    return Table(f"By class: {row.marked_name}", headers, lines)


def mean_ranks(comparison: TestedLeaderboard, test: Nemenyi) -> Table:
    """Return each method's mean rank, with Friedman's test as a note."""
    f_text = "unbounded" if test.f_statistic is None else f"{test.f_statistic:.2f}"
    exact = "" if test.exact_p is None else f" Exactly, for two methods, p = {test.exact_p:.3g}."
    return Table(
        f"Friedman, with {test.blocks} {comparison.block_kind} as blocks",
        ["Method", "Mean rank"],
        [
            [comparison.marked_names[index], f"{test.ranks[index]:.2f}"]
            for index in np.argsort(test.ranks, kind="stable")
        ],
        notes=[
            f"Chi-squared = {test.statistic:.2f}, p = {test.p:.3g}."
            f" Iman-Davenport F = {f_text}, p = {test.f_p:.3g}.{exact}"
        ],
    )


def test_title(comparison: TestedLeaderboard) -> str:
    """Return the name of a comparison's test, with its level and its correction."""
    test = comparison.test
    assert test
    against = f" against {comparison.against}" if comparison.against else ""
    if isinstance(test, Nemenyi):
        name = "Bonferroni-Dunn" if comparison.against else "Nemenyi"
        difference = f"critical difference = {test.critical_difference:.2f}"
        return f"{name}{against} at {test.alpha:g}: {difference}"
    name = "Paired sign-flip" if comparison.test_name == "paired" else "Wilcoxon"
    blocks = f"{test.blocks:,} {comparison.block_kind}"
    return f"{name} test{against} on {blocks}, with Holm at {test.alpha:g}"


def _pair_numbers(
    comparison: TestedLeaderboard, test: Pairwise, pairs: Sequence[tuple[int, int]]
) -> dict[str, list[str]]:
    """Return the columns of numbers for some pairs of methods, by header."""
    leaderboard = comparison.leaderboard
    columns = {}
    if isinstance(test, Nemenyi):
        columns["Rank\ngap"] = [f"{test.leads[pair]:.2f}" for pair in pairs]
    elif comparison.test_name == "paired":
        gaps = leaderboard.sign * test.leads
        columns["Gap"] = [leaderboard.score_text(gaps[pair]) for pair in pairs]
        columns["95%\ninterval"] = [
            _interval_text(leaderboard, *comparison.gap_intervals[pair]) for pair in pairs
        ]
    columns["p"] = [p_text(test.p_values_without_seeds[pair]) for pair in pairs]
    with_seeds = [p_text(test.p_values_with_seeds[pair]) for pair in pairs]
    if comparison.has_verdicts and with_seeds != columns["p"]:
        columns["p with\nseeds"] = with_seeds
    return columns


def pairwise(comparison: TestedLeaderboard, max_for_all_pairs: int = _MAX_FOR_ALL_PAIRS) -> Table:
    """Return the verdict and the p-value of each tested pair, or with many only the leader's."""
    test = comparison.test
    assert test
    names = comparison.marked_names
    order = list(range(len(names)))
    if isinstance(test, Nemenyi):
        order = np.argsort(test.ranks, kind="stable").tolist()
    title = test_title(comparison)
    notes = []
    baseline = test.family.baseline
    if baseline is not None:
        pairs = [(index, baseline) for index in order if index != baseline]
        columns = {"Method": [names[first] for first, _ in pairs]}
    elif len(names) > max_for_all_pairs:
        pairs = [(order[0], index) for index in order[1:]]
        columns = {"Against": [names[second] for _, second in pairs]}
        title += f": {names[order[0]]}"
        notes.append("Only the leader's pairs are shown. The formats CSV and JSON have them all.")
    else:
        pairs = list(combinations(order, 2))
        columns = {
            "Method": [names[first] for first, _ in pairs],
            "Against": [names[second] for _, second in pairs],
        }
    if comparison.has_verdicts:
        columns["Verdict"] = [comparison.verdicts[pair] for pair in pairs]
    numbers = _pair_numbers(comparison, test, pairs)
    return table_of(title, columns | numbers, text_columns=len(columns), notes=notes)


def tables(comparison: TestedLeaderboard) -> Iterator[Table]:
    """Yield all the tables of a comparison, in the order in which they are printed."""
    leaderboard = comparison.leaderboard
    test = comparison.test
    yield leaderboard_table(leaderboard)
    yield from score_tables(leaderboard)
    if not test:
        return
    own = None
    if isinstance(test, Nemenyi):
        yield mean_ranks(comparison, test)
        if leaderboard.protocol and not comparison.against:
            names = comparison.tested
            lines = (dict(zip(names, line, strict=True)) for line in test.p_values.tolist())
            p_values = dict(zip(names, lines, strict=True))
            own = leaderboard.protocol.test_table(leaderboard, p_values, test_title(comparison))
    yield own or pairwise(comparison)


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
