"""Users' text reaches a terminal as text, and a file or a pipe as it is."""

import csv
import io
import os
import pty
from contextlib import redirect_stdout, suppress

import pytest

from actbench.cli.main import app
from tests.helpers import class_folders

NAME = "a\x1b]0;title\x07\x9b2J"


def on_a_terminal(*arguments):
    """Return what a command prints there. It must be short, as nothing reads it meanwhile."""
    screen, device = pty.openpty()
    with os.fdopen(device, "w", encoding="utf-8") as terminal, redirect_stdout(terminal):
        app(list(map(str, arguments)), standalone_mode=False)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):
        while chunk := file.read(4096):
            shown += chunk
    return shown.decode()


def is_text(shown):
    return "title" in shown and not any(code in shown for code in ("\x1b]", "\x07", "\x9b"))


def test_predictions(tmp_path, command):
    videos = class_folders(tmp_path / "data", classes=(NAME, "b"))
    command("prepare", "mine", "--from", videos, "--flow", "none")
    command("run", "majority", "--split", 1)
    path = videos / NAME / "0.avi"
    for output in ("csv", "json", "table"):
        assert is_text(on_a_terminal("predict", "majority", path, "--format", output))
    (row,) = csv.DictReader(io.StringIO(command("predict", "majority", path, "--format", "csv")))
    assert (row["video"], f"prob_{NAME}" in row) == (str(path), True)


@pytest.mark.parametrize("output", ["csv", "json", "md", "latex", "table"])
def test_comparisons(tmp_path, output):
    (path := tmp_path / "t.csv").write_text(f"set,{NAME},B\nx,1.5,2\ny,3,4.5\n", encoding="utf-8")
    assert is_text(on_a_terminal("compare", "--table", path, "--format", output))
