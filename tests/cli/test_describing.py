"""`actbench list NAME`."""

from dataclasses import fields
from typing import get_type_hints

import pytest
from pydantic.fields import FieldInfo

from actbench import ActbenchError
from actbench.methods.base import METHODS
from actbench.protocols.registry import PROTOCOLS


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
    classes = [method.parameter_class for method in METHODS.all().values()]
    for cls in (*classes, *PROTOCOLS.all().values()):
        hints = get_type_hints(cls, include_extras=True)
        for field in fields(cls):
            assert FieldInfo.from_annotation(hints[field.name]).description, (cls, field.name)
