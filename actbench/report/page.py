"""The report: one HTML file that needs nothing else."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from actbench._utils.arrays import Array
from actbench._utils.progress import duration_text
from actbench._utils.text_table import Table, percent, plain
from actbench.datasets.manifest import find_manifest
from actbench.experiment.runs import load_losses
from actbench.report import breakdowns, comparison_tables, pair_tables, plots
from actbench.report.markup import header_text
from actbench.report.stills import stills
from actbench.results.comparison import Comparison, Leaderboard, compare
from actbench.results.evidence import CLASS_PAIRS
from actbench.results.rows import Row, splits_text
from actbench.stats.nemenyi import Nemenyi
from actbench.workspace import Workspace

MAX_DETAILED, MAX_CLASSES_IN_A_MATRIX, MAX_BLOCKS_IN_A_PLOT = 12, 200, 400
PLOT_FORMATS = ("pdf", "svg", "png")
_MISTAKES, _STILLS_PER_MISTAKE = 6, 3


@dataclass(frozen=True)
class _Detail:
    name: str
    figure: str  # the key of its confusion matrix
    mistakes: list[breakdowns.Mistake]


def _detail(place: int, row: Row) -> _Detail:
    stem = re.sub(r"[^\w+.=-]+", "_", row.name, flags=re.ASCII)[:60].strip("_")
    return _Detail(
        row.name, f"confusion-{place}-{stem}", breakdowns.commonest_mistakes(row, _MISTAKES)
    )


def _curves(workspace: Workspace, rows: Sequence[Row]) -> dict[str, dict[int, list[Array]]]:
    curves: dict[str, dict[int, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for run in row.runs if len(curves) < MAX_DETAILED else ():
            if (losses := load_losses(workspace, run.record)) is not None:
                curves[row.name][run.record.split].append(losses)
    return curves


def _figures(
    workspace: Workspace, comparison: Comparison, by_rank: Comparison, details: Sequence[_Detail]
) -> Iterator[tuple[str, Figure]]:
    board = comparison.board
    yield "leaderboard", plots.leaderboard(board)
    if comparison.test:
        yield "significance", plots.significance(comparison)
    if isinstance(by_rank.test, Nemenyi):
        yield "critical-difference", plots.critical_difference(by_rank.tested, by_rank.test)
    if len(board.blocks.names) <= MAX_BLOCKS_IN_A_PLOT:
        yield "by-class", plots.by_block(board)
    for row, detail in zip(board.rows, details, strict=False):
        if len((matrix := breakdowns.confusion(row))[0]) <= MAX_CLASSES_IN_A_MATRIX:
            yield detail.figure, plots.confusion(*matrix)
    if curves := _curves(workspace, board.rows):
        yield "training-curves", plots.training_curves(curves)
    if figure := plots.against_time(board):
        yield "accuracy-against-time", figure


def _making(row: Row) -> tuple[dict[str, str], Table]:
    """What all of a row's runs share, and a line for each."""
    setup, made = row.record.setup, row.record.provenance
    shared = asdict(setup) | {
        "parts": " + ".join(
            f"{part.weight:.3g} {part.method} ({part.key})" for part in setup.parts
        ),
        "flow": made.flow,
        "pretraining": made.pretraining,
    }
    lines = [
        [
            record.split_title,
            record.split_digest[:12],
            ", ".join(filter(None, (made.device, made.precision))),
            made.finished[:16].replace("T", " "),
            ", ".join(f"{name} {version}" for name, version in made.packages.items()),
            str(record.seed),
            duration_text(made.seconds) if made.seconds else "",
        ]
        for record in sorted((run.record for run in row.runs), key=lambda r: (r.split, r.seed))
        for made in [record.provenance]
    ]
    headers = ["Videos", "Digest", "Device", "Finished, UTC", "Packages", "Seed", "Time"]
    facts = {
        key: ", ".join(f"{k}={v}" for k, v in value.items())
        if isinstance(value, dict)
        else str(value)
        for key, value in shared.items()
        if value
    }
    return facts, Table("", headers, lines, 5)


def _stills(workspace: Workspace, board: Leaderboard, details: Sequence[_Detail]) -> dict[str, str]:
    setup = board.rows[0].record.setup
    manifest = find_manifest(workspace, setup.dataset)
    if not manifest or manifest.digest != setup.dataset_digest:
        return {}
    mistakes = (mistake for detail in details for mistake in detail.mistakes)
    return stills(manifest, (each for m in mistakes for each in m.ids[:_STILLS_PER_MISTAKE]))


def make_page(workspace: Workspace, comparison: Comparison, plot_folder: Path | None = None) -> str:
    """Each plot is also saved in `plot_folder`, if one is given."""
    board, test, drawn = comparison.board, comparison.test, {}
    by_rank = compare(board, "nemenyi", test.alpha) if test else comparison
    details = [_detail(place, row) for place, row in enumerate(board.rows[:MAX_DETAILED], 1)]
    with plots.style():
        for name, figure in _figures(workspace, comparison, by_rank, details):
            drawn[name] = plots.as_svg(figure)
            if plot_folder:
                plot_folder.mkdir(parents=True, exist_ok=True)
                for suffix in PLOT_FORMATS:
                    figure.savefig(plot_folder / f"{name}.{suffix}")
    on_pairs = board.blocks.kind == CLASS_PAIRS
    environment = Environment(
        loader=PackageLoader("actbench.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": percent, "plain": plain, "header": header_text}
    return environment.get_template("page.html").render(
        comparison=comparison,
        splits=splits_text(board.rows[0]),
        leaderboard=comparison_tables.leaderboard(board, short=False),
        by_split=list(
            pair_tables.accuracies(board) if on_pairs else comparison_tables.by_split(board)
        ),
        on_pairs=on_pairs,
        test_title=test and comparison_tables.test_title(comparison),
        pairwise=test and comparison_tables.pairwise(comparison),
        ranks=isinstance(by_rank.test, Nemenyi)
        and comparison_tables.mean_ranks(by_rank, by_rank.test),
        rank_notes=[note for note in by_rank.notes if note not in comparison.notes],
        tags=breakdowns.tag_tables(board.rows),
        details=details,
        stills=_stills(workspace, board, details),
        making={row.name: _making(row) for row in board.rows},
        plots=drawn,
        stills_per_mistake=_STILLS_PER_MISTAKE,
    )
