from dataclasses import replace

import numpy as np
import pytest

from actbench import ActbenchError
from actbench.experiment.variants import make_entries
from actbench.runs.record import Run, fuse
from tests.helpers import run_methods


@pytest.mark.parametrize(
    ("text", "name", "weights"),
    [
        ("Two-Stream", "two-stream[small]", {"spatial": 1 / 3, "temporal": 2 / 3}),
        (
            "mos+two-stream",
            "mos[small]+two-stream[small]",
            {"mos": 0.5, "spatial": 1 / 6, "temporal": 1 / 3},
        ),
        (" probe + 1.5 * mos[paper] ", "probe+1.5*mos[paper]", {"probe": 0.4, "mos": 0.6}),
        (
            "spatial+two-stream",
            "spatial[small]+two-stream[small]",
            {"spatial": 2 / 3, "temporal": 1 / 3},
        ),
        (
            "two-stream[tiny,flows=4]",
            "two-stream[tiny,flows=4]",
            {"spatial": 1 / 3, "temporal": 2 / 3},
        ),
        ("tsn[input=xy,gain=1e+1]", "tsn[small,gain=10.0,input=xy]", {"tsn": 1}),
    ],
)
def test_names_and_weights(text, name, weights):
    (entry,) = make_entries([text])
    assert entry.row_name() == name
    assert {v.method_name: w for v, w in entry.weights().items()} == pytest.approx(weights)
    assert make_entries([name]) == [entry]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mos+", "Cannot read"),
        ("0*mos+probe", "above 0"),
        ("mos[epochs=2", "Cannot read"),
        ("mos+two_stream", "Did you mean 'two-stream'"),
        ("length[paper]", "Unknown recipe"),
        ("spatial[threshold=1]+mos", "Unknown setting"),
        ("tsn[input=depth]", "mos, rgb, xy"),
    ],
)
def test_a_wrong_name_is_explained(text, cause):
    with pytest.raises(ActbenchError, match=cause):
        make_entries([text])


def test_missing_parts_run_first_and_scores_join_by_id(demo):
    fused, majority, length = run_methods(demo, "majority+3*length", "majority", "length")
    np.testing.assert_allclose(fused.scores, (majority.scores + 3 * length.scores) / 4, atol=1e-6)
    assert length.record.provenance.finished <= fused.record.provenance.finished

    def with_rows(rows):
        other = Run(replace(length.record, ids=length.record.ids[rows]), length.scores[rows])
        return fuse(fused.record.config, "both", [majority, other]).scores

    np.testing.assert_array_equal(with_rows(np.s_[::-1]), fused.scores)
    with pytest.raises(ActbenchError, match=f"only some parts .* {length.record.ids[0]}"):
        with_rows(np.s_[1:])
