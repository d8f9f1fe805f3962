"""One video's items as a sharded Zarr 3 array, an item a chunk.

zarr writes the metadata and can read the result. The chunks go through this module instead,
because zarr reads a missing chunk as zeros and holds a whole shard in memory to write it.
"""

import json
import struct
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec

from actbench.arrays import Array
from actbench.errors import CacheError
from actbench.records import check_format

FORMAT = 1
ITEMS_A_SHARD = 256
_LEVEL = 1
_INDEX_BYTES = 16 * ITEMS_A_SHARD + 4
_ABSENT = 2**64 - 1

blosc.use_threads = False  # its threads write blocks in no fixed order


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack("<I", google_crc32c.value(data))


def _shard_name(number: int, item_dimensions: int) -> str:
    return f"c.{number}" + ".0" * item_dimensions


def compress(item: Array) -> bytes:
    """One chunk. Channels go first, since a plane compresses better than interleaved values."""
    planar = np.ascontiguousarray(np.moveaxis(item, -1, 0), item.dtype.newbyteorder("<"))
    return _with_checksum(blosc.compress(planar, b"zstd", _LEVEL, blosc.BITSHUFFLE))


def write_array(folder: Path, items: Iterable[Array], attributes: dict[str, Any]) -> None:
    """Write one item or more to a new folder."""
    items = iter(items)
    first = next(items)
    items = chain([first], items)
    folder.mkdir()
    length, shard_bytes = 0, []
    for number in count():
        if (head := next(items, None)) is None:
            break
        index = np.full((ITEMS_A_SHARD, 2), _ABSENT, "<u8")
        with (folder / _shard_name(number, first.ndim)).open("wb") as file:
            for slot, item in enumerate(chain([head], islice(items, ITEMS_A_SHARD - 1))):
                index[slot] = file.tell(), file.write(compress(item))
                length += 1
            file.write(_with_checksum(index.tobytes()))
            shard_bytes.append(file.tell())
    zarr.create_array(
        folder,
        shape=(length, *first.shape),
        dtype=first.dtype,
        chunks=(1, *first.shape),
        shards=(ITEMS_A_SHARD, *first.shape),
        filters=[TransposeCodec(order=(0, first.ndim, *range(1, first.ndim)))],
        compressors=[
            BloscCodec(cname="zstd", clevel=_LEVEL, shuffle="bitshuffle", typesize=first.itemsize),
            Crc32cCodec(),
        ],
        chunk_key_encoding={"name": "default", "separator": "."},
        attributes={"format": FORMAT, "shard_bytes": shard_bytes, **attributes},
    )


class StoredArray:
    """Reads what `write_array` wrote. Anything missing or altered is an error."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            metadata = json.loads((folder / "zarr.json").read_bytes())
            self._length, *self._item_shape = metadata["shape"]
            self._dtype = np.dtype(metadata["data_type"]).newbyteorder("<")
            check_format(folder, metadata["attributes"]["format"], FORMAT)
            self._shard_bytes: list[int] = metadata["attributes"]["shard_bytes"]
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise self._damaged("zarr.json is missing or unreadable") from error

    def __len__(self) -> int:
        return int(self._length)

    def is_whole(self) -> bool:
        """Whether every shard is there at its full size. Checksums wait until it is read."""
        return all(
            (path := self._shard(number)).is_file() and path.stat().st_size == size
            for number, size in enumerate(self._shard_bytes)
        )

    def items(self, start: int, stop: int) -> Iterator[Array]:
        for number in range(start // ITEMS_A_SHARD, -(-stop // ITEMS_A_SHARD)):
            path, first = self._shard(number), number * ITEMS_A_SHARD
            if not path.is_file():
                raise self._damaged(f"{path.name} is missing")
            with path.open("rb") as file:
                index = self._read(file, self._shard_bytes[number] - _INDEX_BYTES, _INDEX_BYTES)
                places = np.frombuffer(index, "<u8").reshape(-1, 2)
                for offset, size in places[max(start - first, 0) : stop - first].tolist():
                    if offset == _ABSENT:
                        raise self._damaged(f"{path.name} lacks a chunk")
                    yield self._decompress(self._read(file, offset, size))

    def _shard(self, number: int) -> Path:
        return self.folder / _shard_name(number, len(self._item_shape))

    def _read(self, file: IO[bytes], offset: int, size: int) -> bytes:
        file.seek(offset)
        stored = file.read(size)
        data = stored[:-4]
        if len(stored) != size or _with_checksum(data) != stored:
            raise self._damaged(f"{Path(file.name).name} fails its checksum")
        return data

    def _decompress(self, chunk: bytes) -> Array:
        *plane, channels = self._item_shape
        values = np.frombuffer(blosc.decompress(chunk), self._dtype)
        return np.moveaxis(values.reshape(channels, *plane), 0, -1)

    def _damaged(self, cause: str) -> CacheError:
        return DamagedArrayError(
            f"The cached array {self.folder} is damaged: {cause}."
            " Delete that folder and run `actbench prepare` again."
        )


class DamagedArrayError(CacheError):
    """Unlike an array from a later release, this one may be replaced."""
