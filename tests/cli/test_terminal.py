"""Users' text reaches a terminal as text, and a file or a pipe as it is."""

import csv
import io
import os
import pty
import termios
from contextlib import redirect_stderr, redirect_stdout, suppress

import pytest

from actbench._utils import progress
from actbench._utils.terminal import plain_console, print_table
from actbench.cli.main import app
from tests.helpers import class_folders

NAME = "a\x1b]0;title\x07\x9b2J"


def on_a_terminal(*arguments):
    """Return what a command prints there."""
    return shown_by(lambda: app(list(map(str, arguments)), standalone_mode=False), redirect_stdout)


def shown_by(call, redirect):
    """Return what a call writes to a terminal. It must be short, as nothing reads it meanwhile."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    with os.fdopen(device, "w", encoding="utf-8") as terminal, redirect(terminal):
        call()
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


def short_job():
    reporter = progress.TqdmReporter()
    with reporter.bar(NAME, 5, done=2) as advance:
        advance()
        reporter.note("Halfway.")
        advance("1 failed", steps=2)


def test_a_terminal_gets_a_bar_with_notes_above_it():
    shown = shown_by(short_job, redirect_stderr)
    assert is_text(shown)
    assert "\rHalfway.\r\n" in shown
    last = shown.rstrip().rpartition("\r")[2]
    assert all(part in last for part in ("100%|", "5/5", "1 failed"))


def test_a_notebook_gets_a_bar_without_a_terminals_codes():
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    with redirect_stderr(stream):
        short_job()
    assert "100%|" in stream.getvalue().rpartition("\r")[2]
    assert "\x1b" not in stream.getvalue()


@pytest.mark.parametrize(("interval_s", "counts"), [(30, ["5/5"]), (-1, ["3/5", "5/5", "5/5"])])
def test_a_log_file_gets_whole_lines_now_and_then(capsys, monkeypatch, interval_s, counts):
    monkeypatch.setattr(progress, "_LOG_INTERVAL_S", interval_s)
    short_job()
    log = capsys.readouterr().err
    assert is_text(log)
    assert "\r" not in log
    assert [line.split()[1] for line in log.splitlines() if line != "Halfway."] == counts
    assert log.endswith(", 1 failed]\n")


@pytest.mark.parametrize("width", [10, 45, 60])
def test_a_narrow_table_cuts_neither_numbers_nor_names(width):
    name = "probe[frames=3]+temporal[small,flow=fast,epochs=10]"
    file = io.StringIO()
    rows = [[name, "95.0%", "75.9 to 84.9"]]
    print_table("T", ["Row", "Top-1", "CI"], rows, console=plain_console(file=file, width=width))
    first, *rest = file.getvalue().splitlines()[3:]
    assert first.endswith("  95.0%  75.9 to 84.9")
    parts = [first.split()[0], *filter(None, map(str.strip, rest))]
    assert "".join(parts) == name
    if width > 10:
        assert len(first) <= width
        assert all(part[0] in "+[" or part.startswith(("flow", "epochs")) for part in parts[1:])
