import re
import shutil
import threading
import time

import pytest
import typer
from typer.testing import CliRunner

from actbench import ActbenchError, errors
from actbench.cli.main import app
from actbench.cli.options import refuse_repeated_options
from tests.helpers import ROOT, Log, run_python

SUITE = typer.main.get_command(app)


def single_value_options(command, words=()):
    """Yield the words that lead to each such option of every command, and the option."""
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            yield words, option.opts[0]
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from single_value_options(subcommand, (*words, name))


def test_every_single_value_option_refuses_a_second_value():
    options = list(single_value_options(SUITE))
    assert (("import", "flow"), "--bound") in options
    for words, option in options:
        with pytest.raises(ActbenchError, match=f"{option} takes one value.*'1' and '2'"):
            SUITE.main([*words, option, "1", f"{option}=2"], standalone_mode=False)


@pytest.mark.parametrize("command", [["list"], ["import", "flow", "DIR"]])
def test_home_before_and_after_the_command_must_agree(command):
    result = CliRunner().invoke(app, ["--home", "a", *command, "--home", "b"])
    assert "--home takes one value" in str(result.exception)


@pytest.mark.parametrize(
    "line",
    [
        "--home a list --home a",
        "prepare x --from a --from b --partial --partial",
        "prepare x --labels --flow --flow none",
        "clean --home a -- --home b",
        "no-such-command --home a",
        "list --no-such-option --home",
    ],
)
def test_other_lines_are_left_to_the_real_parse(line):
    args = line.split()
    refuse_repeated_options(SUITE, None, args)
    assert args == line.split()


def test_version():
    result = CliRunner().invoke(app, ["--version"])
    assert result.exit_code == 0
    assert re.fullmatch(r"actbench \d+\.\d+\S*\n", result.output)


def test_help_imports_no_heavy_library():
    result = run_python(
        "import sys; from actbench.cli.main import app;"
        "app(['verify', '--help'], standalone_mode=False);"
        "print({'numpy', 'filelock'}.intersection(sys.modules))"
    )
    assert result.stdout.splitlines()[-1] == "set()"


@pytest.mark.slow
def test_verify_and_clean_take_turns(workspace):
    shutil.copytree(ROOT / "tests" / "workspaces" / "format2", workspace.root)
    cleaning = threading.Event()

    def hold():
        with workspace.exclusive(Log()):
            cleaning.set()
            time.sleep(2)

    threading.Thread(target=hold).start()
    assert cleaning.wait(20)
    assert "Waiting for `actbench clean`" in CliRunner().invoke(app, ["verify"]).output


def test_a_command_that_has_loaded_triton_ends_in_silence():
    pytest.importorskip("triton")
    result = run_python("import triton; from actbench.cli.main import main; main()", "--version")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("system", "mark"), [("linux", "'"), ("win32", '"')])
def test_a_command_to_paste_is_quoted_for_the_systems_shell(system, mark, monkeypatch):
    monkeypatch.setenv(errors.COMMAND_LINE, "1")
    monkeypatch.setattr("sys.platform", system)
    pasted = errors.command("run", "mos[tiny]", "hof", home="a b")
    assert pasted == f"actbench run {mark}mos[tiny]{mark} hof --home {mark}a b{mark}"
