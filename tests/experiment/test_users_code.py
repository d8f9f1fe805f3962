"""What is not known to be the same is computed again, and what is known to be is reused."""

import shutil
import sys
import textwrap

import numpy as np
import pytest

import actbench
from actbench import ActbenchError
from tests.helpers import Log, class_folders, run_python
from tests.helpers import actbench as installed

# It gives every clip the class that `answer()` returns.
METHOD = """
import numpy as np
from actbench.plugin import Method

class Fixed(Method):
    def fit(self, training):
        pass

    def predict(self, clips):
        return np.eye(2)[[int(answer())] * len(clips)]

    def state(self):
        return {}

    def restore(self, state, class_count):
        pass
"""

# In each, ANSWER is edited from 0 to 1. The file m.py also gets the method.
EDITS = {
    "a helper called summary": {
        "m.py": """
            class Helper:
                def summary(self):
                    return ANSWER
            answer = lambda: Helper().summary()"""
    },
    "a default_factory": {
        "m.py": """
            from dataclasses import dataclass, field
            @dataclass
            class Helper:
                values: list = field(default_factory=lambda: [ANSWER])
            answer = lambda: Helper().values[0]"""
    },
    "a pydantic default": {
        "m.py": """
            import pydantic
            class Helper(pydantic.BaseModel):
                value: int = ANSWER
            answer = lambda: Helper().value"""
    },
    "a global that its reader assigns": {
        "m.py": """
            value = ANSWER
            def answer():
                global value
                value = value + 0
                return value"""
    },
    "a helper of a helper": {
        "m.py": "from outer import answer",
        "outer.py": "def answer():\n    from parts import inner\n    return inner.VALUE",
        "parts/inner.py": "VALUE = ANSWER",
    },
    "a helper that import_module loads": {
        "m.py": "import importlib\nanswer = lambda: importlib.import_module('la' + 'te').VALUE",
        "late.py": "VALUE = ANSWER",
    },
    "a file that is read on import": {
        "m.py": "value = open('value').read(1)\nanswer = lambda: value",
        "value": "ANSWER",
    },
    "a file that is read as it runs": {
        "m.py": "answer = lambda: np.loadtxt(f'{len([])}.txt')",
        "0.txt": "ANSWER",
    },
    "a file that is read once and kept": {
        "m.py": """
            import pathlib
            kept = []
            def answer():
                if not kept:
                    kept.append(pathlib.Path('value').read_text())
                return kept[0]""",
        "value": "ANSWER",
    },
    "a file that another thread reads": {
        "m.py": """
            from concurrent.futures import ThreadPoolExecutor
            answer = lambda: ThreadPoolExecutor().submit(np.loadtxt, 'value').result()""",
        "value": "ANSWER",
    },
    "a file that compiled code reads": {
        "m.py": "import cv2\nanswer = lambda: cv2.imread('value.pgm', -1)[0, 0]",
        "value.pgm": "P2 1 1 255 ANSWER\n",
    },
    "an object that cannot be pickled": {
        "m.py": """
            import sqlite3
            database = sqlite3.connect(':memory:')
            database.execute('create table t as select ' + open('value').read(1))
            answer = lambda: database.execute('select * from t').fetchone()[0]""",
        "value": "ANSWER",
    },
}


@pytest.fixture(scope="module")
def _prepared(tmp_path_factory):
    videos, home = class_folders(tmp_path_factory.mktemp("videos")), tmp_path_factory.mktemp("home")
    actbench.prepare("mine", videos, flow="dis", home=home, progress=False)
    return home


@pytest.fixture(autouse=True)
def mine(_prepared, workspace, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(_prepared, workspace.root)
    return actbench.open_dataset()


@pytest.fixture
def write(tmp_path):
    def write_files(files, answer=0, folder=".", method=METHOD):
        for name, text in files.items():
            path = tmp_path / "project" / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = textwrap.dedent(text).replace("ANSWER", str(answer))
            path.write_text(text + method if name == "m.py" else text)

    return write_files


def outcome(method="m.py:Fixed", **options):
    """The class that a run gives its first test clip, and whether the run was reused."""
    log = Log()
    run = actbench.run(method, **{"splits": 1, "progress": log, **options}).runs[0]
    return run.predictions[0], "(reused)" in log.text


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_is_run_and_undoing_it_brings_back_the_first_run(write, kind):
    is_digested = "pickled" not in kind
    write(EDITS[kind], 0)
    assert [outcome(), outcome()] == [(0, False), (0, is_digested)]
    write(EDITS[kind], 1)
    assert outcome(seeds=1) == (1, False)
    rows = actbench.load_results().compare().to_dict()["leaderboard"]
    assert all(len(row["seeds"]) == 1 for row in rows)
    assert outcome() == (1, False)
    write(EDITS[kind], 0)
    assert outcome() == (0, is_digested)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*list(EDITS)[:4], "a file that is read once and kept"])
def test_the_same_in_a_script_of_which_only_what_is_reached_counts(write, tmp_path, kind):
    def printed(answer, ending=""):
        write(EDITS[kind], answer)
        calls = "import actbench\nfor _ in 'ab': print(actbench.run(Fixed, splits=1).runs[0].predictions[0])"  # noqa: E501
        script = tmp_path / "project" / "m.py"
        script.write_text(f"{script.read_text()}\n{calls}\n{ending}")
        result = run_python("import runpy; runpy.run_path('m.py', run_name='__main__')", cwd=".")
        return result.stdout.split(), result.stderr.count("(reused)")

    assert printed(0) == (["0", "0"], 1)
    assert printed(0, ending="unrelated = 1") == (["0", "0"], 2)
    assert printed(1) == (["1", "1"], 1)


def test_a_variable_and_a_folders_list_count_and_what_it_writes_does_not(write, monkeypatch):
    code = """
        import os
        def answer():
            with open('log.txt', 'a') as log:
                print('called', file=log)
            return (len(os.listdir('parts')) + int(os.environ.get('SHIFT', 0))) % 2"""
    write({"m.py": code, "parts/a": ""})
    assert [outcome(), outcome()] == [(1, False), (1, True)]
    write({"parts/b": ""})
    assert outcome() == (0, False)
    monkeypatch.setenv("SHIFT", "1")
    assert outcome() == (1, False)


def test_predict_and_the_gate_refuse_a_changed_file(write, mine, command, tmp_path):
    files = EDITS["a file that is read as it runs"]
    write(files, 0)
    outcome()
    (tmp_path / "baseline.json").write_text(command("compare", "--format", "json"))

    def faults():
        return actbench.load_results(methods="m.py:Fixed").regressions(tmp_path / "baseline.json")

    video = next(iter(mine.videos.values())).path
    assert faults() == []
    write(files, 1)
    assert "0.txt has changed" in faults()[0]
    with pytest.raises(ActbenchError, match=r"0\.txt has changed"):
        actbench.predict("m.py:Fixed", video)
    outcome()
    assert actbench.predict("m.py:Fixed", video)[0].label == mine.classes[1]


IMPORTS = {
    "at the top": "import features\nanswer = lambda: features.VALUE",
    "in a function": "def answer():\n    from features import VALUE\n    return VALUE",
    "by name": "import importlib\nanswer = lambda: importlib.import_module('features').VALUE",
}


@pytest.mark.parametrize("kind", IMPORTS)
@pytest.mark.parametrize("elsewhere", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_file_gets_the_helpers_beside_it(write, kind, elsewhere):
    for answer, name in enumerate("AB"):
        method = METHOD.replace("Fixed(Method):", f"{name}(Method):\n    single_threaded = True")
        write({"m.py": IMPORTS[kind], "features.py": "VALUE = ANSWER"}, answer, name, method)
    # So many fits are shared out among processes.
    protocol = "episodes[ways=2,count=30]" if elsewhere else None
    runs = actbench.run(["A/m.py:A", "B/m.py:B"], None, protocol, 1, [0, 1], progress=False).runs
    assert {(run.name, *set(run.predictions)) for run in runs} == {("a", 0), ("b", 1)}


def test_a_callers_own_module_of_that_name_is_neither_used_nor_lost(write, monkeypatch):
    write({"features.py": "VALUE = 0"})
    write({"m.py": IMPORTS["at the top"], "features.py": "VALUE = 1"}, folder="A")
    monkeypatch.syspath_prepend(".")
    import features

    try:
        assert outcome("A/m.py:Fixed") == (1, False)
    finally:
        assert sys.modules.pop("features") is features


REPRESENTATION = """
from dataclasses import dataclass
import numpy as np
from actbench.plugin import FlowEstimator, ItemWise, Method

@dataclass(frozen=True)
class Level(ItemWise):
    name = "level"

    def convert(self, item):
        return {convert}

class Constant(FlowEstimator):
    def estimate(self, frames, device):
        return np.full((len(frames) - 1, *frames.shape[1:], 2), np.loadtxt('value'))

class Fixed(Method):
    @classmethod
    def inputs(cls, parameters, flow):
        return {{"level": Level(flow)}}

    def fit(self, training):
        pass

    def predict(self, clips):
        return np.eye(2)[[int(clip.read("level").max()) for clip in clips]]

    def state(self):
        return {{}}

    def restore(self, state, class_count):
        pass
"""


@pytest.mark.parametrize(
    ("convert", "flow"), [("np.loadtxt('value')", None), ("item[0, 0] / 32", "m.py:Constant")]
)
def test_arrays_are_computed_again_when_their_file_changes(write, convert, flow):
    write({"m.py": "", "value": "0"}, method=REPRESENTATION.format(convert=convert))
    assert outcome(flow=flow) == (0, False)
    assert [outcome(flow=flow, seeds=1), outcome(flow=flow)] == [(0, False), (0, True)]
    write({"value": "1"})
    assert outcome(flow=flow, seeds=1) == (1, False)


def test_force_computes_a_users_arrays_again(write, tmp_path):
    convert = "__import__('os').path.getsize('value') * np.ones(1)"  # which nothing can see
    write({"m.py": "", "value": ""}, method=REPRESENTATION.format(convert=convert))
    assert outcome() == (0, False)
    write({"value": "."})
    assert outcome(force=True) == (1, False)


@pytest.mark.parametrize("later", ["np.array([0.5])", "np.array([0, 1])", "'text'"])
def test_items_that_differ_in_type_or_shape_are_refused(write, later):
    compute = f"def compute(self, items, job):\n        return [np.array([0]), {later}]"
    method = REPRESENTATION.replace("def convert", f"{compute}\n\n    def convert")
    write({"m.py": ""}, method=method.format(convert="item"))
    with pytest.raises(ActbenchError, match="The items of level must"):
        outcome()


def test_a_protocol_whose_list_changes_is_run_again(write, mine):
    code = """
        import pathlib
        from actbench.plugin import EvalSplit, Protocol, Split
        class Listed(Protocol):
            def split(self, dataset, number):
                test = pathlib.Path('list').read_text().split()
                return EvalSplit([Split(tuple(set(dataset.videos) - set(test)), tuple(test))])"""
    code = code.replace(
        "set(dataset.videos) - set(test)", "sorted(set(dataset.videos) - set(test))"
    )
    for video_id in ("down/0", "right/1"):
        write({"listed.py": code, "list": video_id})
        (run,) = actbench.run("majority", None, "listed.py:Listed", 1, progress=False).runs
        assert run.record.ids == (video_id,)


BACKBONES = {
    "TorchScript": "torch.jit.trace(layers, torch.zeros(1, 3, 8, 8)).save('model.pt')",
    "weight_norm": "torch.save(layers.state_dict(), 'model.pt')",
    "fx": "torch.save(layers.state_dict(), 'model.pt')",
}
NET = """
import torch
from torch import nn

def layers(kind):
    linear = nn.Linear(3, 4)
    if kind == "weight_norm":
        linear = nn.utils.parametrizations.weight_norm(linear)
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), linear)

def Net():
    if KIND == "TorchScript":
        return torch.jit.load("model" + KIND[:0] + ".pt")
    net = layers(KIND)
    net.load_state_dict(torch.load("model" + KIND[:0] + ".pt"))
    return torch.fx.symbolic_trace(net) if KIND == "fx" else net
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize("kind", BACKBONES)
def test_a_modules_weights_count_though_pickle_refuses_it(write, kind):
    import torch

    if kind == "TorchScript" and not hasattr(torch.jit, "load"):
        pytest.skip("This torch has no TorchScript.")
    write({"net.py": f"KIND = {kind!r}\n{NET}"})
    defined = {}
    exec(NET, defined)
    reused = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        exec(BACKBONES[kind], {"torch": torch, "layers": defined["layers"](kind)})
        reused += [outcome("knn[backbone=net.py:Net,input_px=32]")[1] for _ in range(2)]
    assert reused == [False, True, False, True]
    again = installed(
        "run", "knn[backbone=net.py:Net,input_px=32]", "--split", 1, PYTHONWARNINGS=""
    )
    assert "(reused)" in again.stdout, again.stderr


def test_imported_classes_count_as_certain_in_a_fusion(mine, command, tmp_path):
    lines = [f"{each},{mine.classes[mine.videos[each].label]}" for each in mine.splits[1].test]
    (tmp_path / "ext.csv").write_text("\n".join(["video,prediction", *lines]))
    command("import", "scores", tmp_path / "ext.csv")
    (fused,) = actbench.run("ext+majority", splits=1, progress=False).runs
    np.testing.assert_allclose(fused.scores[[0, 1], fused.labels], 0.75)


def test_datasets_are_compared_only_on_rows_that_read_the_same_file(write, mine):
    files = EDITS["a file that is read as it runs"]
    actbench.prepare("other", mine.videos["down/0"].path.parents[1], flow="dis", progress=False)

    def compared():
        rows = actbench.load_results(["mine", "other"]).compare().to_dict()["leaderboard"]
        return [row["name"] for row in rows if row["score"] is not None]

    for answer, dataset in enumerate(["mine", "other"]):
        write(files, answer)
        outcome(["m.py:Fixed", "majority"], dataset=dataset)
    assert compared() == ["majority"]
    outcome(dataset="mine")
    assert sorted(compared()) == ["fixed", "majority"]


@pytest.mark.parametrize("setting", ["model/weights.safetensors", "model"])
def test_weights_that_a_setting_names_count_though_compiled_code_reads_them(write, setting):
    from safetensors.numpy import save_file

    code = """
        from dataclasses import dataclass
        from safetensors.numpy import load_file
        @dataclass(frozen=True)
        class Settings:
            path: str = ""
        def answer(path):
            return load_file(path if "." in path else path + "/weights.safetensors")["w"][0]"""
    method = METHOD.replace("answer()", "answer(self.parameters.path)")
    method = method.replace("(Method):", "(Method):\n    parameter_class = Settings")
    write({"m.py": code, "model/config.json": "{}"}, method=method)
    for answer in (0, 1):
        save_file({"w": np.array([answer])}, "model/weights.safetensors")
        outcomes = [outcome(settings={"path": setting}) for _ in range(2)]
        assert outcomes == [(answer, False), (answer, True)]
