"""The API covers every command, its examples run, and its messages speak Python."""

import ast
import doctest
import inspect
import re
import shutil

import pytest
import typer

import actbench
from actbench import plugin
from actbench.cli.main import app
from tests.benchmarks.commands import FIXED_JOBS, JOBS, functions
from tests.helpers import ROOT

PUBLIC = {name: getattr(module, name) for module in (actbench, plugin) for name in module.__all__}
FUNCTIONS = [name for name in actbench.__all__ if inspect.isfunction(PUBLIC[name])]
EXAMPLES = {
    test.name: test
    for name, public in PUBLIC.items()
    for test in doctest.DocTestFinder().find(public, name, globs={"actbench": actbench})
    if test.examples
}
OTHER_PROGRAMS_OPTIONS = {"--flow_prefix", "--gpus", "--shm-size"}


@pytest.fixture(scope="module")
def studied_demo(_prepared_demo, tmp_path_factory):
    home = shutil.copytree(_prepared_demo, tmp_path_factory.mktemp("studied") / "home")
    actbench.run(["hof", "majority"], home=home, progress=False)
    return home


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, studied_demo, workspace, tmp_path, monkeypatch):
    """Each starts with the demo, runs of hof and majority on it, and its videos in ./videos."""
    shutil.copytree(studied_demo, workspace.root)
    shutil.copytree(workspace.root / "videos" / "demo", tmp_path / "videos")
    monkeypatch.chdir(tmp_path)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(EXAMPLES[name], out=report.append).failed, "".join(report)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_explains_each_argument_and_has_an_example(name):
    function = PUBLIC[name]
    entries = re.findall(r"^    (\w[\w, ]*):", inspect.getdoc(function), re.M)
    explained = {argument for entry in entries for argument in entry.split(", ")}
    assert set(inspect.signature(function).parameters) - explained == set()
    assert name in EXAMPLES


@pytest.mark.parametrize("base", [plugin.Method, plugin.Protocol])
def test_a_base_class_explains_each_member(base):
    members = {name for name in [*vars(base), *base.__annotations__] if not name.startswith("_")}
    assert members - set(re.findall(r"\w+", base.__doc__)) == set()


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_every_command_calls_a_function_of_the_api():
    for command in commands(typer.main.get_command(app)):
        called = re.findall(r"\bactbench\.(\w+)\(", inspect.getsource(command.callback))
        assert set(called) & set(FUNCTIONS), command.name


def test_the_benchmark_times_every_command_and_function():
    jobs = [*JOBS, *FIXED_JOBS]
    assert set(FUNCTIONS) <= {name for job in jobs for name in functions(job)}
    words = {word for job in jobs for word in job.command.split()[:2]}
    assert {command.name for command in commands(typer.main.get_command(app))} <= words


def test_only_the_command_line_spells_out_its_options():
    """Elsewhere `errors.option` names them, in the terms of whoever calls."""
    package = ROOT / "actbench"
    # A bundle's README has commands to type, whoever made it.
    exempt = {*package.glob("cli/*"), package / "errors.py", package / "results" / "bundle.py"}
    for path in set(package.rglob("*.py")) - exempt:
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
        for node in set(ast.walk(tree)).difference(docstrings):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                options = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", node.value))
                assert options <= OTHER_PROGRAMS_OPTIONS, (path, node.lineno)


def test_an_error_names_the_argument_in_python_and_the_option_in_a_command(demo, command):
    with pytest.raises(actbench.ActbenchError, match="Give `task` or `dataset`"):
        actbench.load_results("jhmdb", task="demo")
    with pytest.raises(actbench.ActbenchError, match="Give --task or --dataset"):
        command("compare", "--dataset", "jhmdb", "--task", "demo")
