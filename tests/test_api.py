"""The Python API, seeds and sweeps, and classes from a script or a notebook."""

import json
import subprocess
import sys

import pytest

import actbench
from actbench import ActbenchError
from actbench.plugin import EvalSplit, Protocol, Split
from actbench.protocols.registry import PROTOCOLS
from tests.helpers import class_folders, example, run_python

METHOD = example("mean_speed.py")


@pytest.mark.slow
def test_the_manuals_script_runs_with_no_main_guard(tmp_path):
    class_folders(tmp_path / "videos", each=9, frames=12)
    script = tmp_path / "experiment.py"
    script.write_text(example("experiment.py"))
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "macro_f1" in result.stdout
    assert result.stdout.count("Leaderboard: mine") == 1
    assert "Running hof on mine, split 1, seed 2" in result.stderr
    assert r"\textbf" in (tmp_path / "table.tex").read_text()


@pytest.mark.slow
def test_a_scripts_class_runs_in_other_processes_and_is_reused_by_the_next(demo, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""{METHOD}
import actbench
import actbench.experiment.executor
actbench.experiment.executor._FITS_WORTH_A_PROCESS = 1
MeanSpeed.single_threaded = True
print("started")
print(len(actbench.run(MeanSpeed)))
""")
    for reused in (False, True):
        result = subprocess.run([sys.executable, script], capture_output=True, text=True)
        assert result.stdout == "started\n3\n", result.stderr
        assert ("(reused)" in result.stderr) == reused


@pytest.mark.slow
def test_a_notebook_that_redefines_a_helper_gets_a_new_row(demo):
    cells = [
        METHOD,
        "import actbench\nfirst = actbench.run(MeanSpeed, splits=1)",
        "def features(clips):\n    return np.zeros((len(clips), 2))",
        "second = actbench.run(MeanSpeed, splits=1)",
        "print(first.to_dataframe().top1[0] > second.to_dataframe().top1[0])",
        "print(get_ipython().display_formatter.format(second.compare())[0]['text/html'])",
    ]
    code = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {cells!r}:
    shell.run_cell(cell, store_history=True).raise_error()
"""
    result = run_python(code, IPYTHONDIR=str(demo.cache.workspace.root / "ipython"))
    assert result.stdout.startswith("True\n"), result.stdout + result.stderr
    assert "<table>" in result.stdout


@pytest.mark.slow
def test_results_are_a_line_a_run_and_compare_as_the_command_does(demo, command):
    results = actbench.run(["length", "hof"], dataset=demo, splits=[1, 3], seeds=range(2))
    frame = results.to_dataframe()
    assert list(frame.columns[:5]) == ["method", "dataset", "protocol", "split", "seed"]
    assert len(frame) == 8
    assert frame.equals(actbench.load_results("demo").to_dataframe())
    comparison = actbench.load_results(methods=["hof", "length"]).compare("wilcoxon")
    assert f"{comparison}\n" == command("compare", "hof", "length", "--test", "wilcoxon")
    best = json.loads(command("compare", "--format", "json"))["leaderboard"][0]
    by_seed = frame[frame.method == "hof"].groupby("seed").top1.mean()
    assert [best["by_seed"][seed]["score"] for seed in "01"] == pytest.approx(by_seed.tolist())
    assert "score_seed_1" in command("compare", "--format", "csv")


def test_every_seed_and_split_that_is_given_is_run(demo, command, tmp_path):
    command("run", "majority", "--seed", "0,2", "--seed", "4-5", "--split", 1, "--split", 3)
    task = tmp_path / "task.toml"
    task.write_text('dataset = "demo"\nmethods = ["length"]\nseeds = [7, 8]\nsplits = [2]')
    command("run", "--task", task)
    frame = actbench.load_results().to_dataframe().groupby("method")
    assert frame.seed.agg(set).to_dict() == {"majority": {0, 2, 4, 5}, "length": {7, 8}}
    assert frame.split.agg(set).to_dict() == {"majority": {1, 3}, "length": {2}}


@pytest.mark.slow
def test_a_sweep_has_a_row_for_each_value_under_validation_alone(demo, command):
    printed = command("run", "hof", "--validation", "--split", 1, "--set", "classifier=knn,lda")
    assert len(printed.splitlines()) == 2
    settings = {"classifier": ["knn", "lda"]}
    again = actbench.run("hof", protocol="validation", splits=1, settings=settings)
    assert len(again) == len(actbench.load_results()) == 2
    values = ["--set", "classifier=knn", "--set", "classifier=lda"]
    (line,) = command("run", "hof", "--split", 1, *values).splitlines()
    assert line.startswith("hof[classifier=knn,lda] on demo")


@pytest.mark.slow
def test_the_manuals_protocol_runs_and_stays_readable_without_its_file(demo, command, tmp_path):
    text = example("one_out.py")
    assert len(text.splitlines()) < 40
    (path := tmp_path / "one_out.py").write_text(text)
    results = actbench.run(["hof", "majority"], protocol=f"{path}:OneOut[limit=4]")
    assert [set(run.record.groups) for run in results.runs[:4]] == [
        {f"scene0{number}"} for number in range(4)
    ]
    path.unlink()
    del PROTOCOLS._classes["one-out"]
    shown = json.loads(command("compare", "--protocol", "one-out", "--format", "json"))
    assert shown["leaderboard"][0]["protocol"] == "one-out[limit=4]"
    assert shown["leaderboard"][0]["splits"] == [1, 2, 3, 4]


def test_a_protocol_that_leaks_is_refused(demo):
    class Leaky(Protocol):
        def split(self, dataset, number):
            ids = tuple(dataset.videos)
            return EvalSplit([Split(ids, ids[:3])])

    with pytest.raises(ActbenchError, match="on both sides"):
        actbench.run("majority", protocol=Leaky)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import nothing_here", "line 1, does not load: ModuleNotFoundError"),
        ("class Other: pass", "Name a subclass of Method"),
        (METHOD.replace("def state", "def other"), "it lacks state"),
        (METHOD.replace('"mean-speed"', '"mos"'), "a built-in method is named 'mos'"),
        (METHOD.replace('read("flow")', 'read("rgb")'), "its `inputs` has flow"),
    ],
)
def test_a_mistake_in_a_users_file_is_named(demo, tmp_path, text, cause):
    (path := tmp_path / "mine.py").write_text(text)
    with pytest.raises(ActbenchError, match=cause):
        actbench.run(f"{path}:MeanSpeed")
