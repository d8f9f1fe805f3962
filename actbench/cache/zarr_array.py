"""One video's items as a sharded Zarr 3 array, an item a chunk: writing, reading and checking it.

zarr writes the metadata and can read the result. The chunks go through our own code instead,
because zarr reads a missing chunk as zeros and holds a whole shard in memory to write it.
"""

import json
import math
import os
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from numcodecs.pcodec import PCodec
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec
from zarr.codecs import numcodecs as zarr_numcodecs

from actbench._utils.arrays import Array, Transform
from actbench._utils.records import check_format
from actbench.errors import CacheError

FORMAT = 2  # it adds Pcodec for flow. Arrays that do without it are still written as format 1
ITEMS_PER_SHARD = 256
_INDEX_BYTES = 16 * ITEMS_PER_SHARD + 4
_ONE_STRING = struct.Struct("<II")  # the codec vlen-bytes: a count, and each length
_OPAQUE_TYPE = "variable_length_bytes"
_ABSENT = 2**64 - 1

# Flow is smooth, so the differences along a row are coded. Level 8 saves 7% in 1.6 times the time.
_PCODEC_SETTINGS: dict[str, Any] = {
    "level": 6,
    "mode_spec": "classic",  # which the search for a mode would end at
    "delta_spec": "try_consecutive",
    "delta_encoding_order": 1,
}
_PCODEC = PCodec(**_PCODEC_SETTINGS)

# zarr says that these are extensions of its format, each time it writes them.
warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr version 3 specification")
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")
blosc.use_threads = False  # its threads write blocks in no fixed order


def _with_checksum(data: bytes) -> bytes:
    """Return the bytes followed by their CRC-32C."""
    return data + struct.pack("<I", google_crc32c.value(data))


def _shard_name(number: int, item_dimensions: int) -> str:
    """Return Zarr's name for a shard's file, such as `c.2.0.0.0`."""
    return f"c.{number}" + ".0" * item_dimensions


def _is_flow(item: Array) -> bool:
    return bool(item.dtype == np.int16)


def _compression(item: Array) -> tuple[Any, int, Any]:
    """Return Blosc's compressor, level and shuffle for items of this type."""
    # Bytes are what training reads. LZ4 makes them no larger, and unpacks five times as fast.
    if item.itemsize == 1:
        return "lz4hc", 4, "noshuffle"
    return "zstd", 1, "bitshuffle"


def compress(item: Array, opaque: bool = False) -> bytes:
    """Return an item's chunk. Channels go first, since planes compress better than pixels."""
    if opaque:
        return _with_checksum(_ONE_STRING.pack(1, item.size) + item.tobytes())
    planar = np.ascontiguousarray(np.moveaxis(item, -1, 0), item.dtype.newbyteorder("<"))
    if _is_flow(item):
        return _with_checksum(_PCODEC.encode(planar))
    name, level, shuffle = _compression(item)
    shuffling = blosc.BITSHUFFLE if shuffle == "bitshuffle" else blosc.NOSHUFFLE
    return _with_checksum(blosc.compress(planar, name.encode(), level, shuffling))


def _layout(item: Array, opaque: bool) -> dict[str, Any]:
    """Return the arguments that tell zarr what `compress` does."""
    if opaque:
        return {"dtype": _OPAQUE_TYPE, "filters": [], "compressors": [Crc32cCodec()]}
    layout = {
        "dtype": item.dtype,
        "filters": [TransposeCodec(order=(0, item.ndim, *range(1, item.ndim)))],
    }
    if _is_flow(item):
        serializer = zarr_numcodecs.PCodec(**_PCODEC_SETTINGS)
        return layout | {"serializer": serializer, "compressors": [Crc32cCodec()]}
    name, level, shuffle = _compression(item)
    blosc_codec = BloscCodec(cname=name, clevel=level, shuffle=shuffle, typesize=item.itemsize)
    return layout | {"compressors": [blosc_codec, Crc32cCodec()]}


def _write_shard(path: Path, items: Iterable[Array], opaque: bool) -> int:
    """Write the items' chunks and then their index, and return how many items there were."""
    index = np.full((ITEMS_PER_SHARD, 2), _ABSENT, "<u8")
    length = 0
    with path.open("wb") as file:
        for item in items:
            offset = file.tell()
            size = file.write(compress(item, opaque))
            index[length] = offset, size
            length += 1
        file.write(_with_checksum(index.tobytes()))
    return length


def write_array(
    folder: Path, items: Iterable[Array], attributes: dict[str, Any], opaque: bool = False
) -> None:
    """Write one item or more to a new folder."""
    items = iter(items)
    first = next(items)
    items = chain([first], items)
    shape = () if opaque else first.shape
    folder.mkdir()
    length = 0
    shard_bytes = []
    for number, head in enumerate(items):  # each pass takes a whole shard from the iterator
        path = folder / _shard_name(number, len(shape))
        length += _write_shard(path, chain([head], islice(items, ITEMS_PER_SHARD - 1)), opaque)
        shard_bytes.append(path.stat().st_size)
    own = {"format": FORMAT if _is_flow(first) else 1, "shard_bytes": shard_bytes}
    metadata = _metadata(first.dtype, shape, opaque)
    metadata = metadata | {"shape": [length, *shape], "attributes": own | attributes}
    (folder / "zarr.json").write_text(json.dumps(metadata, indent=2), encoding="utf-8")


@lru_cache(maxsize=64)
def _metadata(dtype: np.dtype[Any], shape: tuple[int, ...], opaque: bool) -> dict[str, Any]:
    """Return zarr's metadata for one such item. zarr takes longer than decoding a short clip."""
    store: dict[str, Any] = {}
    zarr.create_array(
        store,
        shape=(1, *shape),
        chunks=(1, *shape),
        shards=(ITEMS_PER_SHARD, *shape),
        chunk_key_encoding={"name": "default", "separator": "."},
        **_layout(np.empty(shape, dtype), opaque),
    )
    return dict(json.loads(store["zarr.json"].to_bytes()))


class StoredArray:
    """Reads what `write_array` wrote. Anything missing or altered is an error."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            metadata = json.loads((folder / "zarr.json").read_bytes())
            self._length, *self._item_shape = metadata["shape"]
            self._opaque = metadata["data_type"] == _OPAQUE_TYPE
            data_type = "uint8" if self._opaque else metadata["data_type"]
            self._dtype = np.dtype(data_type).newbyteorder("<")
            check_format(folder, metadata["attributes"]["format"], FORMAT)
            self._has_pcodec = metadata["attributes"]["format"] > 1 and data_type == "int16"
            self._shard_bytes: list[int] = metadata["attributes"]["shard_bytes"]
            fits = math.ceil(self._length / ITEMS_PER_SHARD) == len(self._shard_bytes)
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise DamagedArrayError(self.folder, "zarr.json is missing or unreadable") from error
        if not fits:
            raise DamagedArrayError(self.folder, "zarr.json gives the wrong length")

    def __len__(self) -> int:
        return int(self._length)

    def is_whole(self) -> bool:
        """Return whether every shard is there at its full size. Checksums wait until it is read."""
        try:
            sizes = [self._shard(number).stat().st_size for number in range(len(self._shard_bytes))]
        except FileNotFoundError:
            return False
        return sizes == self._shard_bytes

    def items(self, start: int, stop: int, transform: Transform | None = None) -> Iterator[Array]:
        """Yield the items `[start:stop]`, each passed through `transform`."""
        for number in range(start // ITEMS_PER_SHARD, math.ceil(stop / ITEMS_PER_SHARD)):
            first = number * ITEMS_PER_SHARD
            with self._open(number) as file:
                places = self._index(file, number)
                for chunk in range(max(start, first), min(stop, first + ITEMS_PER_SHARD)):
                    data = self._read(file, places[chunk - first], f"chunk {chunk}")
                    item = self._decompress(data)
                    yield transform(item) if transform else item

    def faults(self) -> Iterator[str]:
        """Read every chunk, and yield a phrase for each fault."""
        for number in range(len(self._shard_bytes)):
            try:
                with self._open(number) as file:
                    yield from self._shard_faults(file, number)
            except DamagedArrayError as error:
                yield error.cause

    def _shard_faults(self, file: IO[bytes], number: int) -> Iterator[str]:
        chunks = self._chunks(number)
        for chunk, place in zip(chunks, self._index(file, number), strict=True):
            try:
                data = self._read(file, place, f"chunk {chunk}")
                if chunk == chunks.start:
                    self._decompress(data)
            except DamagedArrayError as error:
                yield error.cause

    def _chunks(self, number: int) -> range:
        return range(number * ITEMS_PER_SHARD, min((number + 1) * ITEMS_PER_SHARD, len(self)))

    def _name(self, number: int) -> str:
        chunks = self._chunks(number)
        return f"{self._shard(number).name} (chunks {chunks[0]} to {chunks[-1]})"

    def _open(self, number: int) -> IO[bytes]:
        try:
            return self._shard(number).open("rb")
        except FileNotFoundError as error:
            raise DamagedArrayError(self.folder, f"{self._name(number)} is missing") from error

    def _index(self, file: IO[bytes], number: int) -> list[list[int]]:
        """Return the offset and size of each chunk in a shard."""
        size = self._shard_bytes[number]
        found = file.seek(0, os.SEEK_END)
        if found != size:
            raise DamagedArrayError(
                self.folder, f"{self._name(number)} has {found:,} bytes, not {size:,}"
            )
        index = self._read(
            file, (size - _INDEX_BYTES, _INDEX_BYTES), f"the index of shard {number}"
        )
        places = np.frombuffer(index, "<u8").reshape(-1, 2)
        places = places[places[:, 0] != _ABSENT]
        if len(places) != len(self._chunks(number)):
            raise DamagedArrayError(self.folder, "zarr.json gives the wrong length")
        return list(places.tolist())

    def _shard(self, number: int) -> Path:
        return self.folder / _shard_name(number, len(self._item_shape))

    def _read(self, file: IO[bytes], place: Sequence[int], what: str) -> bytes:
        """Return the bytes at an offset and size, once the checksum at their end has held."""
        offset, size = place
        file.seek(offset)
        stored = file.read(size)
        data = stored[:-4]
        if len(stored) != size or _with_checksum(data) != stored:
            raise DamagedArrayError(self.folder, f"{what} fails its checksum")
        return data

    def _decompress(self, chunk: bytes) -> Array:
        if self._opaque:
            return np.frombuffer(chunk, self._dtype, offset=_ONE_STRING.size)
        *plane, channels = self._item_shape
        values: Array
        if self._has_pcodec:
            values = _PCODEC.decode(chunk)
        else:
            values = np.frombuffer(blosc.decompress(chunk), self._dtype)
        if values.size != math.prod(self._item_shape):
            raise DamagedArrayError(self.folder, "zarr.json gives the wrong shape")
        return values.reshape(channels, *plane).transpose(*range(1, len(plane) + 1), 0)


class DamagedArrayError(CacheError):
    """An array is damaged. Unlike one from a later release, it may be replaced."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(folder, cause)
        self.folder = folder
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"The cached array {self.folder} is damaged: {self.cause}."
            " Run `verify` and then `prepare` for its dataset."
        )


def array_faults(folder: Path) -> list[str]:
    """Return a phrase for each fault in the array at that path."""
    try:
        return list(StoredArray(folder).faults())
    except DamagedArrayError as error:
        return [error.cause]
