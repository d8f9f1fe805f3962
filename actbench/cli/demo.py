"""`actbench demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from actbench._utils.terminal import ProgressOnlyReporter
from actbench.cli.compare import print_comparison
from actbench.cli.options import chosen_home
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

    from actbench import api
    from actbench.datasets.demo import demo_in
    from actbench.datasets.prepare import Options, prepare
    from actbench.workspace import Workspace

    own = platformdirs.user_cache_path("actbench") / "demo"
    workspace = Workspace.locate(chosen_home(context, home) or own)
    reporter = ProgressOnlyReporter()
    reporter.note(f"Generating videos whose classes differ only in motion, in {workspace.root}.")
    catalogue = demo_in(workspace)
    prepare(workspace, catalogue, reporter, Options(DEFAULT_PRESET, device="cpu"))
    results = api.run(task="demo", seeds=[0], device="cpu", home=workspace.root, progress=reporter)
    print_comparison(results.compare("nemenyi"))
    where = f"--home {shlex.quote(str(workspace.root))}"
    reporter.note(f"That was one seed. For the task's three: actbench run --task demo {where}")
    reporter.note(
        f"To test the controls too: actbench compare mos temporal length majority {where}"
    )
