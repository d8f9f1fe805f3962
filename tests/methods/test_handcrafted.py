import pickle

import numpy as np
import pytest

from actbench import ActbenchError
from actbench.experiment.variants import make_entries
from actbench.protocols.pairs import Pairs
from actbench.representations import descriptors
from actbench.representations.descriptors import Descriptors, DescriptorSample
from tests.helpers import Log, run_methods

SMALL = {"samples": 2000, "words": 8}


def stored(workspace, name):
    return {path.stem for path in workspace.cache.glob(f"{name}-*/*/*.zarr")}


@pytest.mark.slow
@pytest.mark.long
def test_streamed_descriptors_give_the_scores_of_stored_ones(demo, workspace, monkeypatch):
    scores = []
    for limit, videos_stored in ((1000, 0), (10**9, 96)):
        monkeypatch.setattr(descriptors, "_MAX_TRAJECTORY_BYTES", limit)
        (run,) = run_methods(demo, "dt-fv", settings=SMALL, log=(log := Log()))
        assert len(stored(workspace, "dt")) == videos_stored
        assert ("so they are streamed" in log.text) == (not videos_stored)
        assert stored(workspace, "sample") == {demo.videos[i].sha256 for i in demo.splits[1].train}
        scores.append(run.scores)
        for folder in (
            workspace.runs,
            *workspace.cache.glob("sample-*"),
            *workspace.cache.glob("fv-*"),
        ):
            folder.rename(workspace.root / f"{limit}-{folder.name}")
    np.testing.assert_array_equal(*scores)


def test_a_method_that_is_made_from_the_table_can_go_to_another_process():
    entries = make_entries(["dt-fv"], None, SMALL)
    assert pickle.loads(pickle.dumps(entries)) == entries


def test_a_sample_is_drawn_evenly_from_a_whole_video():
    blocks = (np.full(500 * 576, number, np.uint8) for number in range(40))
    (found,) = DescriptorSample(Descriptors("hog", None), 1000).compute(blocks, None)
    assert np.bincount(found[::576] // 10) == pytest.approx([250] * 4, abs=45)


def test_padded_clips_are_refused(demo):
    with pytest.raises(ActbenchError, match="need whole clips"):
        run_methods(demo, "hof-bow", protocol=Pairs(("fall", "rise"), padded=True))
