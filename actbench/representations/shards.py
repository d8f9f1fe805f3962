"""One video's items as a sharded Zarr 3 array, an item a chunk.

zarr writes the metadata and can read the result. The chunks go through this module instead,
because zarr reads a missing chunk as zeros and holds a whole shard in memory to write it.
"""

import json
import math
import os
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec

from actbench.arrays import Array, Pick
from actbench.errors import CacheError
from actbench.records import check_format

FORMAT = 1
ITEMS_A_SHARD = 256
_INDEX_BYTES = 16 * ITEMS_A_SHARD + 4
_ONE_STRING = struct.Struct("<II")  # the codec vlen-bytes: a count, and each length
_OPAQUE_TYPE = "variable_length_bytes"
_ABSENT = 2**64 - 1

# zarr says that strings of bytes are an extension of its format, each time it writes them.
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")
blosc.use_threads = False  # its threads write blocks in no fixed order


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack("<I", google_crc32c.value(data))


def _shard_name(number: int, item_dimensions: int) -> str:
    return f"c.{number}" + ".0" * item_dimensions


def _compression(item: Array) -> tuple[Any, int, Any]:
    """Bytes are what training reads. LZ4 makes them no larger, and unpacks five times as fast."""
    return ("lz4hc", 4, "noshuffle") if item.itemsize == 1 else ("zstd", 1, "bitshuffle")


def compress(item: Array, opaque: bool = False) -> bytes:
    """One chunk. Channels go first, since a plane compresses better than interleaved values."""
    if opaque:
        return _with_checksum(_ONE_STRING.pack(1, item.size) + item.tobytes())
    planar = np.ascontiguousarray(np.moveaxis(item, -1, 0), item.dtype.newbyteorder("<"))
    name, level, shuffle = _compression(item)
    shuffling = blosc.BITSHUFFLE if shuffle == "bitshuffle" else blosc.NOSHUFFLE
    return _with_checksum(blosc.compress(planar, name.encode(), level, shuffling))


def _layout(item: Array, opaque: bool) -> dict[str, Any]:
    if opaque:
        return {"dtype": _OPAQUE_TYPE, "filters": [], "compressors": [Crc32cCodec()]}
    name, level, shuffle = _compression(item)
    blosc_codec = BloscCodec(cname=name, clevel=level, shuffle=shuffle, typesize=item.itemsize)
    return {
        "dtype": item.dtype,
        "filters": [TransposeCodec(order=(0, item.ndim, *range(1, item.ndim)))],
        "compressors": [blosc_codec, Crc32cCodec()],
    }


def write_array(
    folder: Path, items: Iterable[Array], attributes: dict[str, Any], opaque: bool = False
) -> None:
    """Write one item or more to a new folder."""
    items = iter(items)
    first = next(items)
    items = chain([first], items)
    shape = () if opaque else first.shape
    folder.mkdir()
    length, shard_bytes = 0, []
    for number in count():
        if (head := next(items, None)) is None:
            break
        index = np.full((ITEMS_A_SHARD, 2), _ABSENT, "<u8")
        with (folder / _shard_name(number, len(shape))).open("wb") as file:
            for slot, item in enumerate(chain([head], islice(items, ITEMS_A_SHARD - 1))):
                index[slot] = file.tell(), file.write(compress(item, opaque))
                length += 1
            file.write(_with_checksum(index.tobytes()))
            shard_bytes.append(file.tell())
    zarr.create_array(
        folder,
        shape=(length, *shape),
        chunks=(1, *shape),
        shards=(ITEMS_A_SHARD, *shape),
        chunk_key_encoding={"name": "default", "separator": "."},
        attributes={"format": FORMAT, "shard_bytes": shard_bytes, **attributes},
        **_layout(first, opaque),
    )


class StoredArray:
    """Reads what `write_array` wrote. Anything missing or altered is an error."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            metadata = json.loads((folder / "zarr.json").read_bytes())
            self._length, *self._item_shape = metadata["shape"]
            self._opaque = metadata["data_type"] == _OPAQUE_TYPE
            self._dtype = np.dtype("u1" if self._opaque else metadata["data_type"]).newbyteorder(
                "<"
            )
            check_format(folder, metadata["attributes"]["format"], FORMAT)
            self._shard_bytes: list[int] = metadata["attributes"]["shard_bytes"]
            fits = -(-self._length // ITEMS_A_SHARD) == len(self._shard_bytes)
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise self._damaged("zarr.json is missing or unreadable") from error
        if not fits:
            raise self._damaged("zarr.json gives the wrong length")

    def __len__(self) -> int:
        return int(self._length)

    def is_whole(self) -> bool:
        """Whether every shard is there at its full size. Checksums wait until it is read."""
        return all(
            (path := self._shard(number)).is_file() and path.stat().st_size == size
            for number, size in enumerate(self._shard_bytes)
        )

    def items(self, start: int, stop: int, pick: Pick | None = None) -> Iterator[Array]:
        return map(pick, self._items(start, stop)) if pick else self._items(start, stop)

    def _items(self, start: int, stop: int) -> Iterator[Array]:
        for number in range(start // ITEMS_A_SHARD, -(-stop // ITEMS_A_SHARD)):
            first = number * ITEMS_A_SHARD
            with self._open(number) as file:
                places = self._index(file, number)
                for chunk in range(max(start, first), min(stop, first + ITEMS_A_SHARD)):
                    yield self._decompress(
                        self._read(file, places[chunk - first], f"chunk {chunk}")
                    )

    def faults(self) -> Iterator[str]:
        """Reads every chunk."""
        for number in range(len(self._shard_bytes)):
            try:
                with self._open(number) as file:
                    yield from self._shard_faults(file, number)
            except DamagedArrayError as error:
                yield error.cause

    def _shard_faults(self, file: IO[bytes], number: int) -> Iterator[str]:
        for slot, place in enumerate(self._index(file, number)):
            try:
                chunk = self._read(file, place, f"chunk {number * ITEMS_A_SHARD + slot}")
                if slot == 0:
                    self._decompress(chunk)
            except DamagedArrayError as error:
                yield error.cause

    def _chunks(self, number: int) -> range:
        return range(number * ITEMS_A_SHARD, min((number + 1) * ITEMS_A_SHARD, len(self)))

    def _name(self, number: int) -> str:
        chunks = self._chunks(number)
        return f"{self._shard(number).name} (chunks {chunks[0]} to {chunks[-1]})"

    def _open(self, number: int) -> IO[bytes]:
        try:
            return self._shard(number).open("rb")
        except FileNotFoundError as error:
            raise self._damaged(f"{self._name(number)} is missing") from error

    def _index(self, file: IO[bytes], number: int) -> list[list[int]]:
        """The offset and size of each chunk in a shard."""
        size = self._shard_bytes[number]
        if (found := file.seek(0, os.SEEK_END)) != size:
            raise self._damaged(f"{self._name(number)} has {found:,} bytes, not {size:,}")
        index = self._read(
            file, (size - _INDEX_BYTES, _INDEX_BYTES), f"the index of shard {number}"
        )
        places = np.frombuffer(index, "<u8").reshape(-1, 2)
        places = places[places[:, 0] != _ABSENT]
        if len(places) != len(self._chunks(number)):
            raise self._damaged("zarr.json gives the wrong length")
        return list(places.tolist())

    def _shard(self, number: int) -> Path:
        return self.folder / _shard_name(number, len(self._item_shape))

    def _read(self, file: IO[bytes], place: Sequence[int], what: str) -> bytes:
        offset, size = place
        file.seek(offset)
        stored = file.read(size)
        data = stored[:-4]
        if len(stored) != size or _with_checksum(data) != stored:
            raise self._damaged(f"{what} fails its checksum")
        return data

    def _decompress(self, chunk: bytes) -> Array:
        if self._opaque:
            return np.frombuffer(chunk, self._dtype, offset=_ONE_STRING.size)
        *plane, channels = self._item_shape
        values = np.frombuffer(blosc.decompress(chunk), self._dtype)
        if values.size != math.prod(self._item_shape):
            raise self._damaged("zarr.json gives the wrong shape")
        return values.reshape(channels, *plane).transpose(*range(1, len(plane) + 1), 0)

    def _damaged(self, cause: str) -> CacheError:
        return DamagedArrayError(self.folder, cause)


class DamagedArrayError(CacheError):
    """Unlike an array from a later release, this one may be replaced."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(folder, cause)
        self.folder, self.cause = folder, cause

    def __str__(self) -> str:
        return (
            f"The cached array {self.folder} is damaged: {self.cause}."
            " Run `actbench verify` and then `actbench prepare` for its dataset."
        )


def array_faults(folder: Path) -> list[str]:
    try:
        return list(StoredArray(folder).faults())
    except DamagedArrayError as error:
        return [error.cause]
