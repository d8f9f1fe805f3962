"""`actbench doctor`."""

import typer

import actbench
from actbench._utils.terminal import TerminalReporter, say
from actbench.cli.options import Device, Home, chosen_home


def doctor(context: typer.Context, device: Device = "auto", home: Home = None) -> None:
    """Try decoding, flow and training on this machine, and say how to mend what fails."""
    results = actbench.doctor(
        device=device, home=chosen_home(context, home), progress=TerminalReporter()
    )
    failures = sum(result.failed for result in results)
    say(f"{failures} of these failed." if failures else "Everything works.")
    raise typer.Exit(bool(failures))
