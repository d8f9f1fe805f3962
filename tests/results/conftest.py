import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest

import actbench
from tests.helpers import shifting, write_video

METHOD = """
from dataclasses import dataclass

import numpy as np

from actbench.plugin import Method


@dataclass(frozen=True)
class Parameters:
    k: int = 2
    luck: int = 0


class My(Method):
    name = "my"
    parameter_class = Parameters

    def fit(self, training):
        pass

    def predict(self, clips):
        levels, labels = np.divmod([clip.frames - 2 for clip in clips], 2)
        is_wrong = levels >= self.parameters.k - self.parameters.luck * self.context.seed
        return np.eye(2)[labels ^ is_wrong]

    def state(self):
        return {}

    def restore(self, state, class_count):
        pass
"""


@pytest.fixture
def my(tmp_path):
    """FILE.py:CLASS of a method that is right on just the videos whose level is below `k`."""
    (tmp_path / "my.py").write_text(METHOD)
    return f"{tmp_path / 'my.py'}:My"


@pytest.fixture
def edit_my(tmp_path):
    """Makes that method right on one level less."""
    return lambda: (tmp_path / "my.py").write_text(METHOD.replace("levels >=", "levels + 1 >="))


@cache
def _prepared(root, name, each, columns):
    """Return a workspace that has just that dataset."""
    folder = Path(tempfile.mkdtemp(dir=root))
    lines = [",".join(["video", "label", "group", *dict(columns)])]
    for label, title in enumerate(("even", "odd")):
        for number in range(each):
            seed = [label, number, *name.encode()]
            frames = shifting(2 + label + number % 4 * 2, (1, 0), (16, 16), seed)
            path = write_video(folder / "videos" / f"{title}{number}.avi", frames)
            cells = [str(values[number]) for _, values in columns]
            lines.append(",".join([path.name, title, path.stem, *cells]))
    labels = folder / "labels.csv"
    labels.write_text("\n".join(lines))
    home = folder / "home"
    actbench.prepare(name, folder / "videos", labels, "none", workers=1, home=home, progress=False)
    return home


@pytest.fixture
def prepare(tmp_path_factory, workspace):
    """Prepares two classes. Video N of each has the level N % 4, and item N of each column."""

    def prepare(name="mine", each=8, home=workspace.root, **columns):
        frozen = tuple((heading, tuple(values)) for heading, values in columns.items())
        prepared = _prepared(tmp_path_factory.getbasetemp(), name, each, frozen)
        shutil.copytree(prepared, home, dirs_exist_ok=True)
        return actbench.open_dataset(name, home=home)

    return prepare
