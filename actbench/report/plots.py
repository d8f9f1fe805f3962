"""Figures. Draw and save them within `style()`."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import permutations
from statistics import fmean
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from actbench._utils.arrays import Array
from actbench._utils.progress import duration_text
from actbench.experiment.metrics import METRIC_TITLES
from actbench.report.markup import one_line
from actbench.results.comparison import Comparison, Leaderboard
from actbench.stats.nemenyi import Nemenyi

# Okabe and Ito's colours, which hold under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS, _GREY, _PALE = "osD^vP", "#666666", "#e6e6e6"
_LONGEST_LABEL, _MAX_CELLS_WITH_TEXT = 60, 25
_GAP = "\N{NO-BREAK SPACE}" * 2  # a browser would drop plain spaces
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "grid.color": _PALE,
    "legend.frameon": False,
    "text.parse_math": False,  # or a name with two dollar signs would be a formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "savefig.bbox": "tight",
    "savefig.dpi": 200,
}


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def as_svg(figure: Figure) -> str:
    nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text := io.StringIO(), format="svg", metadata=nothing)
    return "<svg" + text.getvalue().partition("<svg")[2]


def label(name: str) -> str:
    name, half = one_line(name), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"


def _axes(width: float, height: float) -> tuple[Figure, Axes]:
    """The sizes are those of the plot itself, in inches. Labels hang outside it."""
    figure = Figure((width, height))
    return figure, figure.add_axes((0, 0, 1, 1))


def _percent_ticks(value: float, place: float) -> str:
    return f"{round(100 * value, 6):g}%"


def _metric_title(board: Leaderboard) -> str:
    return METRIC_TITLES[board.rank_by or "top1"].capitalize()


def leaderboard(board: Leaderboard) -> Figure:
    figure, axes = _axes(4.5, 0.2 + 0.24 * len(board.entries))
    for place, (standing, row) in enumerate(zip(board.entries, board.rows, strict=True)):
        colour = _GREY if row.record.control else COLOURS[0]
        axes.plot(standing.interval, [place] * 2, color=colour, linewidth=1.2)
        axes.plot(standing.score, place, "o", color=colour, markersize=4.5)
    axes.set_yticks(range(len(board.rows)), [label(row.name) for row in board.rows])
    axes.set(ylim=(len(board.rows) - 0.4, -0.6), xlabel=f"{_metric_title(board)}, and 95% interval")
    axes.xaxis.set_major_formatter(_percent_ticks)
    axes.grid(axis="x")
    return figure


def cliques(test: Nemenyi) -> list[tuple[int, int]]:
    """The longest spans of methods, by their places in rank order, within which none differ."""
    order = np.argsort(test.ranks, kind="stable")
    beaten = test.better[np.ix_(order, order)].sum(axis=1)
    spans = {int(len(order) - 1 - beaten[first]): first for first in reversed(range(len(order)))}
    return sorted((first, last) for last, first in spans.items() if last > first)


def critical_difference(names: Sequence[str], test: Nemenyi) -> Figure:
    """As in Demšar (2006). Heights are in lines of text."""
    count, order, bars = len(names), np.argsort(test.ranks, kind="stable"), cliques(test)
    top, half = 1 + 0.5 * len(bars), math.ceil(count / 2)
    figure, axes = _axes(4.5, 0.2 * (top + half + 2.5))
    axes.set(xlim=(1, count), ylim=(top + half, -2.5), yticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, position=("data", 0))
    axes.xaxis.tick_top()
    axes.set_xticks(
        sorted(
            {1, *(t for t in MaxNLocator(integer=True).tick_values(1, count) if 1 <= t <= count)}
        )
    )
    line: dict[str, Any] = {"color": "black", "linewidth": 0.8, "clip_on": False}
    reach = 1 + min(test.critical_difference, count - 1)
    axes.plot([1, reach], [-1.9] * 2, marker="|", **line)
    longer = " (longer than the axis)" * (test.critical_difference > count - 1)
    axes.text(
        1, -2.3, f"Critical difference {test.critical_difference:.2f} at {test.alpha:g}{longer}"
    )
    for place, index in enumerate(order):
        rank, left = test.ranks[index], place < half
        height, edge = top + (place if left else count - 1 - place), 1 if left else count
        end = edge + (-0.03 if left else 0.03) * (count - 1)
        axes.plot([rank, rank, end], [0, height, height], **line)
        text = (
            f"{label(names[index])}{_GAP}{rank:.2f}{_GAP}"
            if left
            else f"{_GAP}{rank:.2f}{_GAP}{label(names[index])}"
        )
        axes.text(end, height, text, ha="right" if left else "left", va="center")
    for level, span in enumerate(bars):
        ranks = test.ranks[order[list(span)]]
        axes.plot(ranks, [0.6 + 0.5 * level] * 2, color=COLOURS[1], linewidth=3, clip_on=False)
    return figure


def _matrix_axes(names: Sequence[str], across: Sequence[str], cell: float) -> tuple[Figure, Axes]:
    figure, axes = _axes(cell * len(names), cell * len(names))
    size = min(9, 61 * cell)
    axes.set_xticks(range(len(names)), across, fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color="#bbbbbb", linewidth=0.6)
    return figure, axes


def _short_p(p: float) -> str:
    if p < 0.001:
        return "<.001"
    return f"{p:.{3 if p < 0.1 else 2}f}".lstrip("0")


def significance(comparison: Comparison) -> Figure:
    test, count = comparison.test, len(comparison.tested)
    assert test
    numbers = [str(number) for number in range(1, count + 1)]
    names = [
        f"{label(name)}{_GAP}{number}"
        for name, number in zip(comparison.tested, numbers, strict=True)
    ]
    with_text = count <= _MAX_CELLS_WITH_TEXT
    figure, axes = _matrix_axes(names, numbers, min(0.5, 7.5 / count) if with_text else 0.11)
    axes.tick_params(axis="x", labeltop=True, labelbottom=False, labelrotation=90 * (not with_text))
    better = test.better & comparison.has_verdicts
    kinds = {"#a6cde8": "row is better", "#f4c19c": "row is worse", "#f4f4f4": "unclear"}
    codes = np.ma.array(
        np.where(better, 0, np.where(better.T, 1, 2)), mask=np.eye(count, dtype=bool)
    )
    edges = np.arange(count + 1) - 0.5
    axes.pcolormesh(
        edges,
        edges,
        codes,
        cmap=ListedColormap(list(kinds)),
        vmin=0,
        vmax=2,
        edgecolors="white",
        linewidth=0.5,
    )
    axes.invert_yaxis()
    if with_text:
        for row, column in permutations(range(count), 2):
            text = _short_p(test.p_values[row, column])
            axes.text(column, row, text, ha="center", va="center", fontsize=min(8, 140 / count))
    if comparison.has_verdicts:
        patches = [Patch(color=colour, label=text) for colour, text in kinds.items()]
        axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def confusion(classes: Sequence[str], counts: Array) -> Figure:
    """Every class is named, at 6 points or more."""
    count, names = len(classes), [label(name) for name in classes]
    figure, axes = _matrix_axes(names, names, float(np.clip(6 / count, 0.1, 0.45)))
    axes.tick_params(axis="x", labelrotation=90)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # The root lifts the rare mistakes out of white.
    image = axes.imshow(shares, "Blues", PowerNorm(0.5, 0, 1), interpolation="none")
    axes.set(xlabel="Predicted class", ylabel="True class")
    if count <= _MAX_CELLS_WITH_TEXT:
        for row, column in np.argwhere(shares >= 0.005):
            colour = "white" if (share := shares[row, column]) > 0.4 else "black"
            axes.text(
                column, row, f"{100 * share:.0f}", ha="center", va="center", size=7, color=colour
            )
    else:
        for line in np.arange(5, count, 5) - 0.5:
            axes.plot(
                [-0.5, count - 0.5],
                [line] * 2,
                [line] * 2,
                [-0.5, count - 0.5],
                c="#cccccc",
                lw=0.3,
            )
    bar = axes.inset_axes(
        (
            1 + 0.15 / figure.get_figwidth(),
            0,
            0.12 / figure.get_figwidth(),
            min(2.5 / figure.get_figheight(), 1),
        )
    )
    figure.colorbar(
        image,
        bar,
        ticks=[0, 0.05, 0.25, 0.5, 1],
        format=PercentFormatter(1, 0),
        label="Share of the true class",
    )
    return figure


def by_block(board: Leaderboard) -> Figure:
    """For the first few rows, from the block that they find easiest."""
    values, names = board.blocks.values[:, : len(COLOURS)], board.blocks.names
    order = np.argsort(-values.mean(axis=1), kind="stable")
    figure, axes = _axes(5, 0.2 + (0.22 if len(names) <= 30 else 0.14) * len(names))
    points = [
        axes.scatter(
            column[order],
            range(len(names)),
            22,
            colour,
            marker=marker,
            linewidths=0,
            alpha=0.85,
            zorder=9 - place,
        )
        for place, (column, colour, marker) in enumerate(
            zip(values.T, COLOURS, _MARKERS, strict=False)
        )
    ]
    axes.set_yticks(range(len(names)), [label(names[i]) for i in order], fontsize=8)
    axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.4, -0.6), xlabel="Accuracy")
    axes.xaxis.set_major_formatter(_percent_ticks)
    axes.grid()
    rows = [label(row.name) for row in board.rows[: len(points)]]
    axes.legend(points, rows, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def training_curves(curves: Mapping[str, Mapping[int, Sequence[Array]]]) -> Figure:
    """Losses by row and split. Each line is a running mean over a thirtieth of the steps."""
    across = min(len(curves), 3)
    down = math.ceil(len(curves) / across)
    figure = Figure((3 * across + 0.8, 2.3 * down), layout="constrained")
    lines = {}
    for place, (name, by_split) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(down, across, place)
        for split, runs in by_split.items():
            for losses in runs:
                width = max(len(losses) // 30, 1)
                smooth = np.convolve(losses, np.ones(width) / width, "valid")
                steps, sparse = (
                    np.arange(len(smooth)) + (width + 1) / 2,
                    slice(None, None, max(width // 10, 1)),
                )
                (lines[split],) = axes.plot(
                    steps[sparse], smooth[sparse], color=COLOURS[(split - 1) % len(COLOURS)], lw=1
                )
        axes.set(
            title=textwrap.fill(label(name), 36),
            xlabel="Step",
            ylabel="Training loss",
            ylim=0,
            xlim=0,
        )
        axes.grid()
    if len(lines) <= len(COLOURS):
        figure.legend(
            lines.values(), [f"Split {split}" for split in lines], loc="outside right upper"
        )
    return figure


def against_time(board: Leaderboard) -> Figure | None:
    """Points carry their places on the leaderboard."""
    timed = [
        (place, row.name, seconds, standing)
        for place, (row, standing) in enumerate(zip(board.rows, board.entries, strict=True), 1)
        if (seconds := fmean(run.record.provenance.seconds for run in row.runs)) > 0
    ]
    if not timed:
        return None
    figure, axes = _axes(5, 3.2)
    for place, _, seconds, standing in timed:
        axes.plot([seconds] * 2, standing.interval, color="#a6cde8", linewidth=1, zorder=1)
        axes.plot(seconds, standing.score, "o", color=COLOURS[0], markersize=4)
        axes.annotate(
            str(place), (seconds, standing.score), (4, 2), textcoords="offset points", size=8
        )
    axes.set(xscale="log", xlabel="Time to fit and score a run", ylabel=_metric_title(board))
    axes.xaxis.set_major_formatter(lambda s, _: f"{s:g} s" if s < 1e4 else duration_text(s))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    times = [seconds for _, _, seconds, _ in timed]
    axes.set_xlim(
        10 ** math.floor(math.log10(min(times) / 1.1)),
        10 ** math.ceil(math.log10(max(times) * 1.1)),
    )
    axes.yaxis.set_major_formatter(_percent_ticks)
    axes.grid()
    key = "\n".join(
        f"{place}{_GAP}{label(name)}" for place, name, _, _ in timed[:_MAX_CELLS_WITH_TEXT]
    )
    axes.text(1.04, 1, key, transform=axes.transAxes, va="top", size=8, linespacing=1.4)
    return figure
