"""The `actbench` command. Each command imports the library when it runs, so --help is quick."""

import errno
import gc
import io
import os
import sys

import typer

from actbench.cli import (
    clean,
    compare,
    demo,
    export,
    importing,
    listing,
    predict,
    prepare,
    report,
    run,
    show,
    verify,
)
from actbench.cli.options import Home
from actbench.cli.terminal import err, say
from actbench.errors import ActbenchError

_NO_ROOM = (
    ". Finished work is kept. Free some disk (`actbench list` and `actbench clean` help),"
    " and run this again."
)
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _NO_ROOM),
    errno.EROFS: ". This command needs to write there.",
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(prepare.prepare)
app.command()(verify.verify)
app.command()(run.run)
app.command()(compare.compare)
app.command()(report.report)
app.command()(predict.predict)
app.command()(show.show)
app.command("list")(listing.list_all)
app.command()(clean.clean)
app.command()(export.export)
app.add_typer(importing.app, name="import")


@app.callback()
def _options(context: typer.Context, home: Home = None) -> None:
    """Prepare video datasets, run action-recognition methods, and compare them."""
    context.obj = home


def main() -> None:
    # The builder already keeps every core busy.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale lacks is spelt out
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="actbench")
    except (ActbenchError, OSError) as error:
        say(f"Error: {error}{_REMEDIES.get(getattr(error, 'errno', 0), '')}", err)
        sys.exit(1)
    finally:
        gc.freeze()  # or Python spends half a second on collecting numba's and torch's objects
