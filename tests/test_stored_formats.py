"""A workspace from each released format opens. Never regenerate those in `workspaces`."""

import json
import shutil

import numpy as np
import pytest

from actbench import ActbenchError, open_dataset
from actbench.report.comparison import compare
from tests.helpers import ROOT


@pytest.fixture
def released(workspace):
    shutil.copytree(ROOT / "tests" / "workspaces" / "format1", workspace.root)
    return workspace


def test_format_1_opens_whole_after_a_move(released):
    dataset = open_dataset("toy")
    assert dataset.classes == ("down", "right")
    for video in dataset.videos.values():
        assert video.path.is_relative_to(released.root)
        assert video.path.is_file()
        shift = [video.label, 1 - video.label]
        assert np.median(video.flow(), axis=(0, 1, 2)) == pytest.approx(shift, abs=0.1)
        assert video.encoded("mos").shape == (video.frames - 1, 16, 20, 2)
    comparison = compare(released)
    assert [(row.name, row.top1) for row in comparison.rows] == [("majority", 0.5)]
    assert not any("other videos" in note for note in comparison.notes)


@pytest.mark.parametrize("pattern", ["datasets/toy.json", "runs/toy/*/run.json"])
def test_a_later_format_is_refused(released, pattern):
    path = next(released.root.glob(pattern))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(ActbenchError, match="Upgrade actbench"):
        compare(released)
