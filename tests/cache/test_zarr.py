import json

import numpy as np
import pytest
import zarr
from numcodecs import blosc

from actbench import optical_flow, read_frames
from actbench.cache.zarr_array import ITEMS_PER_SHARD, StoredArray, compress, write_array
from actbench.errors import CacheError
from actbench.representations.flow import to_even_steps, to_steps


def written(folder, length, shape=(5, 7, 2), dtype=np.int16):
    values = np.random.default_rng(0).integers(-999, 999, (length, *shape)).astype(dtype)
    write_array(folder, values, {"note": "kept"})
    return values


def read(folder, start, stop):
    return np.array(list(StoredArray(folder).items(start, stop)))


@pytest.mark.parametrize(
    "length", [1, ITEMS_PER_SHARD, ITEMS_PER_SHARD + 1, 2 * ITEMS_PER_SHARD + 1]
)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 7, 2), np.int16), ((5, 7), np.uint8), ((9,), np.float32)]
)
def test_we_and_plain_zarr_read_what_was_written(tmp_path, length, shape, dtype):
    values = written(tmp_path / "a", length, shape, dtype)
    array = zarr.open(tmp_path / "a", mode="r")
    assert (array.metadata.zarr_format, array.shards[0]) == (3, ITEMS_PER_SHARD)
    assert array.attrs["note"] == "kept"
    np.testing.assert_array_equal(array[:], values)
    for start in (0, length // 3, length - 1):
        np.testing.assert_array_equal(read(tmp_path / "a", start, length), values[start:])


def test_all_zeros_are_stored_and_a_deleted_shard_is_an_error(tmp_path):
    write_array(tmp_path / "a", np.zeros((3, 4, 4, 2), np.int16), {})
    assert not read(tmp_path / "a", 0, 3).any()
    (tmp_path / "a" / "c.0.0.0.0").unlink()
    assert not StoredArray(tmp_path / "a").is_whole()
    with pytest.raises(CacheError, match=r"c\.0\.0\.0\.0 \(chunks 0 to 2\) is missing"):
        read(tmp_path / "a", 0, 3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-1],
        lambda data: b"",
        lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:],
        lambda data: data[:-30] + bytes([data[-30] ^ 1]) + data[-29:],
    ],
)
def test_an_altered_shard_is_an_error(tmp_path, spoil):
    written(tmp_path / "a", 3)
    shard = tmp_path / "a" / "c.0.0.0.0"
    shard.write_bytes(spoil(shard.read_bytes()))
    with pytest.raises(CacheError, match=r"checksum|bytes, not"):
        read(tmp_path / "a", 0, 3)


def test_a_later_format_is_refused(tmp_path):
    written(tmp_path / "a", 1)
    metadata = json.loads((tmp_path / "a" / "zarr.json").read_text())
    metadata["attributes"]["format"] = 3
    (tmp_path / "a" / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(CacheError, match="Upgrade"):
        StoredArray(tmp_path / "a")


def test_only_flow_needs_format_2_and_it_takes_half_the_disk(tmp_path, data):
    frames = read_frames(sorted((data / "jhmdb/videos/golf").iterdir())[0])[:4]
    flow = optical_flow(frames)
    write_array(tmp_path / "flow", map(to_even_steps, flow), {})
    written(tmp_path / "bytes", 1, dtype=np.uint8)
    formats = [zarr.open(tmp_path / name, mode="r").attrs["format"] for name in ("flow", "bytes")]
    assert formats == [2, 1]
    stored = zarr.open(tmp_path / "flow", mode="r")[:]
    assert np.abs(stored / 32 - flow).max() <= 1 / 32
    planes = [np.moveaxis(to_steps(each), -1, 0).copy() for each in flow]
    as_format_1 = sum(len(blosc.compress(each, b"zstd", 1, blosc.BITSHUFFLE)) for each in planes)
    assert sum(len(compress(each)) for each in stored) < 0.55 * as_format_1
