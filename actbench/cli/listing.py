from typing import TYPE_CHECKING

import typer
from rich.filesize import decimal

from actbench.cli.options import Home, chosen_home
from actbench.cli.terminal import print_table, say

if TYPE_CHECKING:
    from actbench.workspace import Workspace


def _dataset_line(workspace: "Workspace", name: str) -> list[str]:
    from actbench.datasets.manifest import find_manifest
    from actbench.datasets.spec import load_spec
    from actbench.representations.imported import imported_flows

    if not (manifest := find_manifest(workspace, name)):
        spec = load_spec(name)
        return [name, "not prepared", "", str(spec.classes), f"{spec.videos:,}"]
    state = "prepared" if manifest.is_ready else "no flow yet"
    state += ", partial" * manifest.partial + ", generated" * manifest.generated
    state += f", {len(manifest.excluded):,} left out" if manifest.excluded else ""
    flows = ", ".join([*manifest.flows, *imported_flows(workspace, name)])
    return [name, state, flows, str(len(manifest.classes)), f"{len(manifest.videos):,}"]


def list_all(context: typer.Context, home: Home = None) -> None:
    """Show the datasets, methods, tasks, disk use and saved runs."""
    from actbench._utils.progress import ranges_text
    from actbench._utils.resources import shipped_files
    from actbench.cache.cleanup import disk_usage
    from actbench.datasets.manifest import manifest_paths
    from actbench.experiment.runs import datasets_with_runs, load_runs
    from actbench.experiment.tasks import load_task
    from actbench.methods.registry import FUSIONS, all_methods, broken_plugins
    from actbench.results.rows import make_rows
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    say(f"Workspace: {workspace.root}\n")
    names = sorted({*shipped_files("splits"), *manifest_paths(workspace)})
    datasets = [_dataset_line(workspace, name) for name in names]
    print_table("Datasets", ["Name", "State", "Flow", "Classes", "Videos"], datasets, 3)
    methods = [
        [name, ", ".join(method.recipes), "Control. " * method.control + method.summary]
        for name, method in all_methods().items()
    ]
    methods += [[name, "", f"The fusion {parts}"] for name, parts in FUSIONS.items()]
    print_table(
        "Methods", ["Name", "Recipes", "What it is"], methods, 3, list(broken_plugins().values())
    )
    tasks = [[name, load_task(name).summary] for name in shipped_files("tasks")]
    print_table("Tasks", ["Name", "What it is"], tasks, 2)
    disk = [
        [usage.name, usage.summary, ", ".join(usage.datasets), decimal(usage.size_bytes)]
        for usage in disk_usage(workspace)
    ]
    if disk:
        print_table("Disk", ["Name for `clean`", "What it is", "Dataset", "Size"], disk, 3)
    rows = [
        [
            row.record.dataset_title,
            row.name,
            ranges_text(row.splits),
            ranges_text(row.seeds),
        ]
        for dataset in datasets_with_runs(workspace)
        for row in make_rows(load_runs(workspace, dataset))
    ]
    if rows:
        print_table("Runs", ["Dataset", "Method", "Splits", "Seeds"], rows, 4)
    else:
        say("No runs yet.")
