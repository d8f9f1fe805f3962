import shlex
from pathlib import Path
from typing import Annotated

import typer

from actbench.cli.compare import print_comparison
from actbench.cli.options import chosen_home
from actbench.cli.run import run_summary
from actbench.cli.terminal import TerminalReporter
from actbench.flow.presets import DEFAULT_PRESET


def demo(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The demo's workspace. Default: in your cache folder."),
    ] = None,
) -> None:
    """Prepare, run and compare on generated videos, offline."""
    import platformdirs

    from actbench.datasets.dataset import Dataset
    from actbench.datasets.demo import generate_demo
    from actbench.datasets.prepare import Options, prepare
    from actbench.experiment.jobs import run_all
    from actbench.experiment.names import make_entries
    from actbench.experiment.tasks import load_task
    from actbench.methods.base import Context
    from actbench.results.comparison import compare, run_board
    from actbench.results.selection import Selection
    from actbench.workspace import Workspace

    own = platformdirs.user_cache_path("actbench") / "demo"
    workspace, reporter = Workspace.locate(chosen_home(context, home) or own), TerminalReporter()
    reporter.note(f"Generating videos whose classes differ only in motion, in {workspace.root}.")
    catalogue = generate_demo(workspace.root / "videos" / "demo")
    dataset = Dataset(
        workspace, prepare(workspace, catalogue, reporter, Options(DEFAULT_PRESET, device="cpu"))
    )
    task = load_task("demo")
    entries = make_entries(task.methods, task.recipe)
    for result in run_all(dataset, entries, task.splits, Context(0, "cpu", reporter)):
        reporter.note(run_summary(result))
    print_comparison(compare(run_board(workspace, Selection(task.dataset, task=task)), "nemenyi"))
    reporter.note(
        "Next, test the controls too: actbench compare"
        f" {' '.join(task.methods)} --dataset demo --home {shlex.quote(str(workspace.root))}"
    )
