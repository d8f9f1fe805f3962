"""What a saved model has learnt, for methods that can draw it."""

import math
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from actbench.errors import InputError
from actbench.methods.base import METHODS
from actbench.protocols.registry import dataset_title, split_title
from actbench.results.render.plots import label, style
from actbench.runs.files import read_model
from actbench.runs.record import Run
from actbench.runs.store import folder_of
from actbench.workspace import Workspace

SUFFIXES = (".jpeg", ".jpg", ".pdf", ".png", ".svg")


def save_model_picture(workspace: Workspace, run: Run, out: Path) -> None:
    """Save the panels that a run's method draws of its model, such as CSP's patterns."""
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"A model's picture has a name that ends in {', '.join(SUFFIXES)}, unlike {out}."
        )
    record = run.record
    method = None if record.config.imported else METHODS.all().get(record.config.method)
    panels = []
    if method:
        panels = method.panels(read_model(folder_of(workspace, record)), record.classes)
    if not panels:
        raise InputError(f"{record.name} has nothing to draw. Name a video, or a run of csp.")
    columns = max(4, math.ceil(math.sqrt(len(panels))))
    rows = math.ceil(len(panels) / columns)
    with style():
        figure = Figure((2.2 * columns, 2.4 * rows + 0.6), layout="constrained")
        fold = ", first fold" if set(record.training_ids) & set(record.ids) else ""
        figure.suptitle(
            f"{label(record.name)} on {dataset_title(run)}, {label(split_title(record))}{fold}"
        )
        figure.supxlabel(
            "Grey pixels are not used. In a pattern, red and blue move against each other.", size=9
        )
        for number, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number)
            peak = np.nanmax(np.abs(panel.values)) or 1
            colours = mpl.colormaps["RdBu_r" if panel.signed else "viridis"]
            axes.imshow(
                panel.values,
                cmap=colours.with_extremes(bad="#bbbbbb"),
                vmin=-peak if panel.signed else 0,
                vmax=peak,
                interpolation="nearest",
            )
            axes.set_title(label(panel.title))
            axes.set_axis_off()
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out)
