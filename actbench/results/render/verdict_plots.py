"""The figures that show a test's verdicts. Draw and save them within `plots.style()`."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from actbench.results.render.plots import (
    COLOURS,
    MAX_CELLS_WITH_TEXT,
    SPACER,
    label,
    matrix_axes,
    new_axes,
)
from actbench.results.significance import TRAINED_MODELS, TestedLeaderboard
from actbench.stats.nemenyi import Nemenyi

_VERDICT_COLOURS = {
    "better": "#6fb1dc",
    f"better ({TRAINED_MODELS})": "#c9e2f3",
    "worse": "#eea062",
    f"worse ({TRAINED_MODELS})": "#f9dcc4",
    "unclear": "#f4f4f4",
}
_THIN_LINE: dict[str, Any] = {"color": "black", "linewidth": 0.8, "clip_on": False}


def cliques(test: Nemenyi) -> list[tuple[int, int]]:
    """Return the bars of the diagram, each as its first and last place in rank order.

    Every tested pair that is not told apart lies under one bar. Seeds can leave a wide gap
    unclear around a narrow one that is not, and the bar then covers both.
    """
    order = np.argsort(test.ranks, kind="stable")
    is_unclear = test.family.mask & ~test.better & ~test.better.T
    firsts, lasts = np.nonzero(np.triu(is_unclear[np.ix_(order, order)]))
    if not len(firsts):
        return []
    if test.family.baseline is not None:
        return [(int(firsts.min()), int(lasts.max()))]
    bars: list[tuple[int, int]] = []
    for first in np.unique(firsts):
        last = lasts[firsts == first].max()
        if not bars or last > bars[-1][1]:
            bars.append((int(first), int(last)))
    return bars


def _diagram_notes(comparison: TestedLeaderboard) -> list[str]:
    """Return the lines under the diagram, which must hold when it is used without the page."""
    notes = []
    if comparison.against:
        notes.append(f"Each method is tested against {label(comparison.against)} alone.")
    if comparison.one_seed:
        notes.append(f"\N{DAGGER} One seed: its verdicts are about {TRAINED_MODELS} only.")
    test = comparison.test
    if test and (test.p_values_with_seeds > test.p_values).any():
        notes.append("Bars allow for seeds, so they can be longer than the critical difference.")
    return notes


def critical_difference(comparison: TestedLeaderboard, test: Nemenyi) -> Figure:
    """Draw the critical-difference diagram of Demšar (2006). Heights are in lines of text."""
    count = len(comparison.tested)
    order = np.argsort(test.ranks, kind="stable")
    bars = cliques(test)
    top = 1 + 0.5 * len(bars)
    on_left = math.ceil(count / 2)
    bottom = top + on_left

    figure, axes = new_axes(4.5, 0.2 * (bottom + 2.5))
    axes.set(xlim=(1, count), ylim=(bottom, -2.5), yticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, position=("data", 0))
    axes.xaxis.tick_top()
    ticks = MaxNLocator(integer=True).tick_values(1, count)
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= count)])

    ruler_end = 1 + min(test.critical_difference, count - 1)
    axes.plot([1, ruler_end], [-1.9, -1.9], marker="|", **_THIN_LINE)
    ruler_text = f"Critical difference {test.critical_difference:.2f} at {test.alpha:g}"
    if test.critical_difference > count - 1:
        ruler_text += " (longer than the axis)"
    axes.text(1, -2.3, ruler_text)

    overhang = 0.03 * (count - 1)
    for place, index in enumerate(order):
        rank = test.ranks[index]
        name = label(comparison.marked_names[index])
        if comparison.tested[index] in comparison.one_seed:
            name += "\N{DAGGER}"
        if place < on_left:
            x = 1 - overhang
            y = top + place
            axes.text(x, y, f"{name}{SPACER}{rank:.2f}{SPACER}", ha="right", va="center")
        else:
            x = count + overhang
            y = top + count - 1 - place
            axes.text(x, y, f"{SPACER}{rank:.2f}{SPACER}{name}", ha="left", va="center")
        axes.plot([rank, rank, x], [0, y, y], **_THIN_LINE)
    for level, bar in enumerate(bars):
        y = 0.6 + 0.5 * level
        ranks = test.ranks[order[list(bar)]]
        axes.plot(ranks, [y, y], color=COLOURS[1], linewidth=3, clip_on=False)
    axes.text(1, bottom, "\n".join(_diagram_notes(comparison)), va="top", size=8)
    return figure


def _short_p(p: float) -> str:
    if p < 0.001:
        return "<.001"
    decimals = 3 if p < 0.1 else 2
    return f"{p:.{decimals}f}".lstrip("0")


def significance(comparison: TestedLeaderboard) -> Figure:
    """Draw the matrix of verdicts, with the p-values that they rest on if there is room."""
    test = comparison.test
    assert test
    count = len(comparison.tested)
    numbers = [str(number) for number in range(1, count + 1)]
    names = [
        f"{label(name)}{SPACER}{number}"
        for name, number in zip(comparison.marked_names, numbers, strict=True)
    ]
    with_text = count <= MAX_CELLS_WITH_TEXT
    figure, axes = matrix_axes(names, numbers, cell=min(0.5, 7.5 / count) if with_text else 0.11)
    axes.tick_params(axis="x", labeltop=True, labelbottom=False)
    if not with_text:
        axes.tick_params(axis="x", labelrotation=90)

    verdicts = comparison.verdicts
    if not comparison.has_verdicts:
        verdicts = np.full_like(verdicts, "unclear")
    codes = np.vectorize(list(_VERDICT_COLOURS).index)(verdicts)
    edges = np.arange(count + 1) - 0.5
    axes.pcolormesh(
        edges,
        edges,
        np.ma.array(codes, mask=~test.family.mask),
        cmap=ListedColormap(list(_VERDICT_COLOURS.values())),
        vmin=0,
        vmax=len(_VERDICT_COLOURS) - 1,
        edgecolors="white",
        linewidth=0.5,
    )
    axes.invert_yaxis()
    if with_text:
        p_values = comparison.deciding_p_values if comparison.has_verdicts else test.p_values
        for row, column in np.argwhere(test.family.mask):
            text = _short_p(p_values[row, column])
            axes.text(column, row, text, ha="center", va="center", fontsize=min(8, 140 / count))
    if comparison.has_verdicts:
        patches = [
            Patch(color=colour, label=verdict if verdict == "unclear" else f"row is {verdict}")
            for verdict, colour in _VERDICT_COLOURS.items()
            if verdict in verdicts[test.family.mask]
        ]
        axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
