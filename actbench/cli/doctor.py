"""`actbench doctor`."""

import typer

from actbench._utils.terminal import say
from actbench.cli.options import Device, Home, chosen_home


def doctor(context: typer.Context, device: Device = "auto", home: Home = None) -> None:
    """Try decoding, flow and training on this machine, and say how to mend what fails."""
    from actbench.checks.doctor import examine
    from actbench.parallel.devices import check_device
    from actbench.workspace import Workspace

    check_device(device)
    failures = 0
    for finding in examine(Workspace.locate(chosen_home(context, home)), device):
        mark = "FAILED" if finding.failed else "ok"
        say(f"{mark:<7}{finding.subject}: {finding.text}")
        failures += finding.failed
    say(f"{failures} of these failed." if failures else "Everything works.")
    raise typer.Exit(bool(failures))
