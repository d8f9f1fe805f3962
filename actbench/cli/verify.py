"""The `verify` command."""

from typing import Annotated

import typer

from actbench._utils.progress import pluralise
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import Home, chosen_home

_REMEDIES = {
    "missing": "Put missing videos back. `prepare` restores those that came from an archive.",
    "changed": "`prepare` restores a changed video from its archive, or else takes it as it is.",
    "bad video": "Replace bad videos, or leave them out with `prepare --skip-bad`.",
    "extra": "`prepare` takes in the extra videos that belong. List the others, or move them away.",
    "labels": "`prepare` takes in the labels as they are now.",
    "leak": "A leak goes only when the split or the videos change.",
    "no groups": "`prepare` finds the source groups, and deals the folds anew.",
    "misread": "`prepare` computes those videos again, and `run` then trains again.",
    "cache": "`prepare` computes missing and damaged flow again, unless it was imported.",
}


def verify(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Default: the only one.")
    ] = None,
    home: Home = None,
) -> None:
    """Check a dataset's videos, labels, splits and cache, and name what is wrong."""
    from actbench.datasets.leaks import conflicting_labels, suspected_leaks
    from actbench.datasets.manifest import open_manifest
    from actbench.datasets.repair import save_suspects
    from actbench.datasets.verify import verify as find_faults
    from actbench.workspace import Workspace

    workspace = Workspace.locate(chosen_home(context, home))
    reporter = TerminalReporter()
    manifest = open_manifest(workspace, name)
    faults = find_faults(workspace, manifest, reporter)
    for each in manifest.excluded:
        say(f"left out by choice: {each.video.place}: {each.cause}.")
    for conflict in conflicting_labels(manifest):
        say(f"two labels: {conflict}")
    for number in range(1, len(manifest.splits) + 1):
        for trained, tested in suspected_leaks(manifest, number):
            say(
                f"possible leak: Split {number} trains on {trained.id} and tests on {tested.id},"
                " which seem to share a source."
            )
    for fault in faults:
        say(f"{fault.kind}: {fault.text}")
    count = pluralise(len(faults), "fault") if faults else "no faults"
    say(f"{manifest.title}: {pluralise(len(manifest.videos), 'video')}, {count}.")
    if not faults:
        return
    for kind in dict.fromkeys(fault.kind for fault in faults if fault.kind in _REMEDIES):
        reporter.note(_REMEDIES[kind])
    suspects = {fault.path for fault in faults if fault.path}
    if suspects:
        try:
            save_suspects(workspace, manifest.name, suspects)
        except OSError as error:
            reporter.note(f"To repair it, verify it where it can be written ({error.strerror}).")
        else:
            reporter.note(f"Next: actbench prepare {manifest.name}")
    raise typer.Exit(1)
