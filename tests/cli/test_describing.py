"""`actbench list` and `actbench.describe`."""

from dataclasses import dataclass

import pytest

import actbench
from actbench import ActbenchError
from actbench.plugin import Method
from tests.helpers import run_methods, run_python


def test_a_method_shows_its_settings_with_the_defaults_of_each_recipe(command):
    shown = " ".join(command("list", "MOS").split())
    assert "threshold 136 The magnitude byte" in shown
    assert "paper: vgg16.tv_in1k" in shown
    assert "Choices: adamw, sgd." in shown
    assert "It has no settings." in command("list", "length")
    assert "kvmf-flow: Key volume" in command("list", "kvmf")
    assert "Folds of each pair" in command("list", "pairs")
    with pytest.raises(ActbenchError, match="Did you mean 'temporal'"):
        command("list", "temporl")


def test_every_built_in_setting_says_what_it_means():
    overview = actbench.describe()
    for name, description in (overview.methods | overview.protocols).items():
        for setting_name, setting in description.settings.items():
            assert setting.description, (name, setting_name)


def test_settings_are_data():
    settings = actbench.describe("mos").settings
    assert (settings["threshold"].default, settings["threshold"].limits) == (136, (0, 255))
    assert settings["optimiser"].choices == ("adamw", "sgd")
    assert settings["optimiser"].by_recipe == {"paper": "sgd"}
    assert [part.name for part in actbench.describe("two-stream").parts] == ["spatial", "temporal"]


def test_a_class_is_described_as_a_name_is():
    @dataclass(frozen=True)
    class Parameters:
        depth: int = 3

    class Described(Method):
        parameter_class = Parameters
        fit = predict = state = restore = None

    assert actbench.describe(Described).settings["depth"].default == 3


def test_the_overview_holds_what_the_command_prints(demo, workspace, command):
    assert actbench.describe().runs.empty
    assert str(actbench.describe()).endswith("No runs yet.")
    run_methods(demo, "majority")
    overview = actbench.describe(home=workspace.root)
    assert overview.datasets["demo"].video_count == len(demo.videos)
    assert overview.datasets["demo"].is_prepared
    assert not overview.datasets["ucf101"].is_prepared
    assert overview.methods["majority"].control
    assert overview.runs.method.tolist() == ["majority"]
    assert "runs and models" in [usage.summary for usage in overview.disk]
    text = str(overview)
    assert "actbench.describe('METHOD')" in text
    assert (
        text.partition("Protocols")[2].split() == command("list").partition("Protocols")[2].split()
    )


@pytest.mark.slow
def test_listing_the_methods_imports_no_heavy_library():
    code = (
        "import sys, actbench\n"
        "str(actbench.describe())\n"
        "print({'torch', 'numba', 'sklearn', 'transformers'} & set(sys.modules))"
    )
    assert run_python(code).stdout == "set()\n"
