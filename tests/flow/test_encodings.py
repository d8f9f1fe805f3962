import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from actbench import ActbenchError, encode
from actbench.experiment.variants import make_entries
from actbench.flow.encodings import ENCODINGS, XY, BackToXY, MagnitudeOrientation
from actbench.representations.flow import Encoded, to_pixels

flows = arrays(np.float32, (2, 3, 5, 2), elements=st.floats(-30, 30, width=32))


def test_xy_levels():
    values = np.array([-25, -20, -1, 0, 1, 20, 25])
    encoded = encode(np.stack([values, -values], axis=-1), "xy")
    assert encoded[:, 0].tolist() == [0, 0, 121, 128, 134, 255, 255]
    assert encoded[:, 1].tolist() == [255, 255, 134, 128, 121, 0, 0]


@pytest.mark.parametrize(
    ("vector", "wanted"),
    [
        ((0, 0), [127, 0]),
        ((0.058, 0), [127, 0]),
        ((0.059, 0), [128, 128]),
        ((0, 2), [144, 191]),
        ((0, -2), [144, 64]),
        ((-2, 0), [144, 255]),
        ((3, 4), [170, 165]),
        ((40, 0), [255, 128]),
    ],
)
def test_mos_levels(vector, wanted):
    assert encode(np.array([[[vector]]]), "mos").ravel().tolist() == wanted


@given(
    flows,
    st.sampled_from(
        [*ENCODINGS.values(), MagnitudeOrientation(10, 140), BackToXY(ENCODINGS["mos"])]
    ),
)
def test_mirroring_an_encoding_is_encoding_the_mirrored_flow(flow, encoding):
    encoding.negate_x(found := encoding.encode(flow)[:, :, ::-1])
    found = found.astype(int)
    wanted = encoding.encode(flow[:, :, ::-1] * np.float32([-1, 1])).astype(int)
    gap = np.abs(found - wanted)
    if encoding.name == "mos":
        assert not gap[..., 0].any()
        masked = found[found[..., 0] < encoding.threshold, 1]
        assert (masked == {"byte0": 0, "angle0": 128}[encoding.masked]).all()
        gap = np.minimum(gap, 255 - gap)
    assert gap.max() <= (3 if encoding.name == "mos-xy" else 1)  # a level of angle, at 15 px


@pytest.mark.parametrize(
    ("flow", "name", "cause"),
    [
        ([[1, 2, 3]], "xy", "shape"),
        ([[np.nan, 0]], "mos", "finite"),
        ([[0, 0]], "uv", "seamless-4px, xy"),
    ],
)
def test_bad_input_is_named(flow, name, cause):
    with pytest.raises(ActbenchError, match=cause):
        encode(flow, name)


@pytest.mark.parametrize(
    ("name", "vector", "wanted"),
    [
        ("seamless-4px", (0, 0), [128, 128]),
        ("seamless-4px", (4, 0), [184, 128]),  # log 2 / log 4.75 of the way up
        ("seamless-4px", (0, -4), [128, 71]),
        ("seamless-4px", (30, 40), [204, 230]),  # the length is clipped, and the angle is kept
        ("seamless", (0, 0), [128, 128, 0]),
        ("seamless", (0.5, 0), [153, 128, 51]),  # log 2 / log 31
    ],
)
def test_seamless_levels(name, vector, wanted):
    assert encode(np.array([[[vector]]]), name).ravel().tolist() == wanted


def test_the_default_of_the_method_masks_what_moves_under_1_px():
    vectors = np.array([[[[-0.99, 0], [-1.01, 0]]]])
    assert encode(vectors, "mos-1px")[..., 1].ravel().tolist() == [128, 255]


def test_the_polar_bytes_hold_what_x_and_y_do():
    flow = np.random.default_rng(0).uniform(-7, 7, (1000, 2)).astype(np.float32)
    gap = BackToXY(MagnitudeOrientation()).encode(flow).astype(int) - XY().encode(flow)
    assert np.abs(gap).max() <= 1


@pytest.mark.parametrize("name", ["seamless", "seamless-4px", "mos"])
def test_only_the_seamless_encoding_is_smooth_round_the_circle_and_through_stillness(name):
    angles = np.linspace(0, 2 * np.pi, 1000)
    circle = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
    line = np.linspace([-0.2, -0.2], [0.2, 0.2], 1000)
    for path in (circle, line):
        largest_jump = np.abs(np.diff(encode(path, name).astype(int), axis=0)).max()
        assert (largest_jump <= 1) == (name != "mos")


@pytest.mark.parametrize(("method", "name"), [("mos", "mos-1px"), ("seamless", "seamless-4px")])
def test_a_method_reads_the_encoding_that_prepare_stores_under_its_name(method, name):
    (variant,) = make_entries([method])
    assert variant.parameters.encoding == ENCODINGS[name]


EVERY_KIND = [*ENCODINGS.values(), XY(7.3), BackToXY(MagnitudeOrientation())]


def assert_looked_up_as_computed(encoding, steps):
    found = Encoded(None, encoding).convert(steps)
    np.testing.assert_array_equal(found, encoding.encode(to_pixels(steps)), strict=True)


@pytest.mark.parametrize("encoding", EVERY_KIND, ids=repr)
def test_every_vector_in_the_lookup_table_has_the_computed_bytes(encoding):
    values = np.random.default_rng(0).permutation(np.arange(-1024, 1024, 2, dtype=np.int16))
    planes = np.stack(np.meshgrid(values, values))
    for band in np.array_split(np.moveaxis(planes, 0, -1), 7):
        assert_looked_up_as_computed(encoding, band)


@pytest.mark.slow
def test_every_int16_value_has_the_computed_bytes():
    """Each is alone, since one that the table lacks has its whole flow computed."""
    encoded = Encoded(None, ENCODINGS["seamless"])
    steps = np.full((2, 2**16, 1, 2), 6, np.int16)
    steps[0, :, 0, 0] = steps[1, :, 0, 1] = np.arange(-(2**15), 2**15)
    steps = steps.reshape(-1, 1, 2)
    found = np.stack(list(map(encoded.convert, steps)))
    np.testing.assert_array_equal(found, encoded.encoding.encode(to_pixels(steps)))


@given(
    st.sampled_from(EVERY_KIND),
    arrays(np.int16, (3, 5, 2), elements=st.integers(-520, 520)),
    st.sampled_from([1, 2, 62]),
)
def test_a_crop_of_any_stored_flow_has_the_computed_bytes(encoding, steps, factor):
    assert_looked_up_as_computed(encoding, (steps * factor)[1:, ::2])
