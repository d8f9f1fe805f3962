"""`actbench demo`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import actbench
from actbench._utils.progress import Advance, Reporter
from actbench._utils.terminal import TerminalReporter, out, say
from actbench.cli.options import chosen_home
from actbench.flow.presets import DEFAULT_PRESET

_METHODS = ("temporal", "spatial", "length")


class _RunCounter(Reporter):
    """Moves one bar on with each result, and drops all else."""

    def __init__(self, advance: Advance) -> None:
        self._advance = advance

    def result(self, line: str) -> None:
        self._advance()


def demo(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The demo's workspace. Default: ACTBENCH_HOME, else your cache folder.",
        ),
    ] = None,
) -> None:
    """Prepare, run and compare on generated videos, offline."""
    import platformdirs

    from actbench.datasets.demo import NAME, SPLIT_COUNT, demo_in
    from actbench.datasets.prepare import Options, prepare
    from actbench.results.render.formats import print_tables
    from actbench.workspace import Workspace

    own = os.environ.get("ACTBENCH_HOME") or platformdirs.user_cache_path("actbench") / NAME
    workspace = Workspace.locate(chosen_home(context, home) or own)
    reporter = TerminalReporter()
    reporter.note(
        "Generating videos whose 8 classes differ only in motion, and computing their flow."
    )
    prepare(workspace, demo_in(workspace), Reporter(), Options(DEFAULT_PRESET, device="cpu"))
    reporter.note("Training one network on flow (temporal), and one on single frames (spatial).")
    with reporter.bar("runs", len(_METHODS) * SPLIT_COUNT) as advance:
        results = actbench.run(
            _METHODS,
            NAME,
            recipe="tiny",
            device="cpu",
            home=workspace.root,
            progress=_RunCounter(advance),
        )
    report = workspace.root / "demo-report.html"
    results.report(report)
    comparison = results.compare()
    print_tables(comparison.tables[:1], [comparison.summary], out)
    say(f"\nOpen the report: {report}")
