"""The keys of d24af7e. If one changes, users' flow is computed again or their models retrained."""

import json
import shutil

import pytest

from actbench import open_dataset
from actbench._utils.progress import Reporter
from actbench.experiment.names import make_entries
from actbench.experiment.runner import Runner
from actbench.flow.presets import PRESETS
from actbench.methods.base import Context
from actbench.representations.flow import Flow, FrameCount
from tests.helpers import ROOT

KEYS = json.loads((ROOT / "tests" / "workspaces" / "released_keys.json").read_text())


@pytest.fixture
def toy(workspace):
    shutil.copytree(ROOT / "tests" / "workspaces" / "format2", workspace.root)
    return open_dataset("toy", flow="tvl1")


def test_flow_keeps_its_keys():
    keys = {name: Flow(preset).key for name, preset in PRESETS.items()}
    assert keys | {"none": FrameCount().key} == KEYS["flows"]


def test_runs_and_their_inputs_keep_their_keys(toy):
    runner = Runner(toy, Context(0, "cpu", Reporter()))
    for name, key in KEYS["runs"]["official"].items():
        config = runner._setup(make_entries([name])[0])
        assert config.inputs == KEYS["inputs"].get(name, {}), name
        assert config.key == key, name
