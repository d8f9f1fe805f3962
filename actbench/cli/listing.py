"""`actbench list`."""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from actbench._utils.terminal import print_table, say
from actbench.cli.options import Home, chosen_home
from actbench.cli.runs import print_all_runs

if TYPE_CHECKING:
    from actbench.workspace import Workspace


def _dataset_line(workspace: "Workspace", name: str) -> list[str]:
    from actbench.datasets.manifest import find_manifest
    from actbench.datasets.spec import load_spec
    from actbench.representations.imported import imported_flows

    if not (manifest := find_manifest(workspace, name)):
        spec = load_spec(name)
        return [name, "not prepared", "", str(spec.classes), f"{spec.videos:,}"]
    states = ["prepared" if manifest.is_ready else "no flow yet"]
    if manifest.partial:
        states.append("partial")
    if manifest.generated:
        states.append("generated")
    if manifest.excluded:
        states.append(f"{len(manifest.excluded):,} left out")
    flows = ", ".join([*manifest.flows, *imported_flows(workspace, name)])
    return [name, ", ".join(states), flows, str(len(manifest.classes)), f"{len(manifest.videos):,}"]


def _print_methods() -> None:
    from actbench.methods.base import FUSIONS, METHODS

    lines = []
    for name, method in METHODS.all().items():
        summary = f"Control. {method.summary}" if method.control else method.summary
        lines.append([name, ", ".join(method.recipes), summary])
    lines += [[name, "", f"The fusion {parts}"] for name, parts in FUSIONS.items()]
    print_table(
        "Methods",
        ["Name", "Recipes", "What it is"],
        lines,
        3,
        ["`actbench list METHOD` shows a method's settings.", *METHODS.broken.values()],
    )


def _print_protocols() -> None:
    from actbench.protocols.registry import PROTOCOLS

    lines = [
        [name, ", ".join(field.name for field in fields(protocol)), protocol.summary]
        for name, protocol in PROTOCOLS.all().items()
    ]
    headers = ["Name", "Settings", "What it is"]
    print_table("Protocols", headers, lines, 3, [*PROTOCOLS.broken.values()])


def _print_estimators() -> None:
    from actbench.flow.presets import PRESETS
    from actbench.flow.registry import ESTIMATORS

    lines = [
        [name, ", ".join(field.name for field in fields(estimator)), estimator.summary]
        for name, estimator in ESTIMATORS.all().items()
    ]
    notes = [f"The presets are {', '.join(PRESETS)}.", *ESTIMATORS.broken.values()]
    print_table("Flow estimators", ["Name", "Settings", "What it is"], lines, 3, notes)


def list_all(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[METHOD]", help="Show its settings. Or name a protocol or estimator."
        ),
    ] = None,
    home: Home = None,
) -> None:
    """Show the datasets, methods, protocols, tasks, disk use and saved runs."""
    if name:
        from actbench.cli.describing import describe

        describe(name)
        return
    from actbench._utils.resources import shipped_files
    from actbench.datasets.cleanup import disk_usage
    from actbench.datasets.manifest import manifest_paths
    from actbench.experiment.tasks import load_task
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    say(f"Workspace: {workspace.root}\n")
    names = sorted({*shipped_files("splits"), *manifest_paths(workspace)})
    datasets = [_dataset_line(workspace, name) for name in names]
    print_table("Datasets", ["Name", "State", "Flow", "Classes", "Videos"], datasets, 3)
    _print_methods()
    _print_protocols()
    _print_estimators()
    tasks = [[name, load_task(name).summary] for name in shipped_files("tasks")]
    print_table("Tasks", ["Name", "What it is"], tasks, 2)
    disk = [
        [usage.name, usage.summary, ", ".join(usage.datasets), decimal(usage.size_bytes)]
        for usage in disk_usage(workspace)
    ]
    if disk:
        print_table("Disk", ["Name for `clean`", "What it is", "Dataset", "Size"], disk, 3)
    print_all_runs(workspace)
