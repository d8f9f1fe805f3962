"""What a saved model has learnt, for methods that can draw it."""

import math
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from actbench.errors import InputError
from actbench.experiment.runs import Run, load_model
from actbench.methods.registry import all_methods
from actbench.report.plots import label, style
from actbench.workspace import Workspace

SUFFIXES = (".jpeg", ".jpg", ".pdf", ".png", ".svg")


def save_model_picture(workspace: Workspace, run: Run, out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"A model's picture has a name that ends in {', '.join(SUFFIXES)}, unlike {out}."
        )
    record, panels = run.record, []
    if not record.setup.imported and (method := all_methods().get(record.setup.method)):
        ((_, folder),) = record.model_folders(workspace)
        panels = method.panels(load_model(folder), record.classes)
    if not panels:
        raise InputError(f"{record.name} has nothing to draw. Name a video, or a run of csp.")
    across = max(4, math.ceil(math.sqrt(len(panels))))
    down = math.ceil(len(panels) / across)
    with style():
        figure = Figure((2.2 * across, 2.4 * down + 0.6), layout="constrained")
        fold = ", first fold" * bool(record.setup.pairs)
        figure.suptitle(
            f"{label(record.name)} on {record.dataset_title}, {label(record.split_title)}{fold}"
        )
        figure.supxlabel(
            "Grey pixels are not used. In a pattern, red and blue move against each other.", size=9
        )
        for place, panel in enumerate(panels, 1):
            axes, peak = (
                figure.add_subplot(down, across, place),
                np.nanmax(np.abs(panel.values)) or 1,
            )
            colours = mpl.colormaps["RdBu_r" if panel.signed else "viridis"].with_extremes(
                bad="#bbbbbb"
            )
            axes.imshow(
                panel.values, colours, vmin=-peak * panel.signed, vmax=peak, interpolation="nearest"
            )
            axes.set_title(label(panel.title))
            axes.set_axis_off()
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out)
