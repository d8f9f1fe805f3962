from dataclasses import fields, replace

import numpy as np

from actbench.flow.encodings import XY, MagnitudeOrientation
from actbench.flow.presets import PRESETS, TVL1
from actbench.representations.flow import Encoded, Flow, Shrunk, to_steps
from actbench.representations.frames import GreyFrames


def test_the_key_holds_the_whole_definition():
    usual = TVL1()
    other = {"pyramid": "bilinear", "border": "zero"}
    presets = list(PRESETS.values()) + [
        replace(usual, **{f.name: other.get(f.name) or getattr(usual, f.name) + 1})
        for f in fields(usual)
    ]
    flows = [Flow(preset) for preset in presets] + [Flow(usual, GreyFrames(128))]
    sources = flows + [Shrunk(flow, 8, width) for flow in flows for width in (8, 9)]
    encodings = [XY(), XY(15), MagnitudeOrientation(), MagnitudeOrientation(threshold=130)]
    everything = sources + [
        Encoded(source, encoding) for source in sources for encoding in encodings
    ]
    assert len({representation.key for representation in everything}) == len(everything)


def test_a_new_version_changes_the_keys_of_all_that_follows(monkeypatch):
    before = Encoded(Flow(TVL1()), XY()).key
    monkeypatch.setattr(GreyFrames, "version", 2)
    assert Encoded(Flow(TVL1()), XY()).key != before


def test_steps_round_and_never_wrap():
    flow = np.float32([0.015, 0.016, -1, 5000, -5000])
    assert to_steps(flow).tolist() == [0, 1, -32, 32767, -32767]


def test_shrinking_averages_vectors_and_keeps_their_units():
    item = np.zeros((240, 320, 2), np.int16)
    item[..., 0], item[::2, :, 1], item[1::2, :, 1] = -64, 8, -8
    shrunk = Shrunk(Flow(TVL1()), 128, 170).convert(item)
    np.testing.assert_allclose(shrunk, np.full((128, 170, 2), [-64, 0]), atol=0.1)
