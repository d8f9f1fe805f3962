"""Reading and checking a stored array."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numcodecs import blosc

from actbench._utils.arrays import Array, Transform
from actbench._utils.records import check_format
from actbench.cache.zarr_writer import (
    ABSENT,
    FORMAT,
    INDEX_BYTES,
    ITEMS_PER_SHARD,
    ONE_STRING,
    OPAQUE_TYPE,
    PCODEC,
    shard_name,
    with_checksum,
)
from actbench.errors import CacheError


class StoredArray:
    """Reads what `write_array` wrote. Anything missing or altered is an error."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            metadata = json.loads((folder / "zarr.json").read_bytes())
            self._length, *self._item_shape = metadata["shape"]
            self._opaque = metadata["data_type"] == OPAQUE_TYPE
            data_type = "uint8" if self._opaque else metadata["data_type"]
            self._dtype = np.dtype(data_type).newbyteorder("<")
            check_format(folder, metadata["attributes"]["format"], FORMAT)
            self._has_pcodec = metadata["attributes"]["format"] > 1 and data_type == "int16"
            self._shard_bytes: list[int] = metadata["attributes"]["shard_bytes"]
            fits = math.ceil(self._length / ITEMS_PER_SHARD) == len(self._shard_bytes)
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise self._damaged("zarr.json is missing or unreadable") from error
        if not fits:
            raise self._damaged("zarr.json gives the wrong length")

    def __len__(self) -> int:
        return int(self._length)

    def is_whole(self) -> bool:
        """Return whether every shard is there at its full size. Checksums wait until it is read."""
        for number, size in enumerate(self._shard_bytes):
            try:
                if self._shard(number).stat().st_size != size:
                    return False
            except FileNotFoundError:
                return False
        return True

    def items(self, start: int, stop: int, transform: Transform | None = None) -> Iterator[Array]:
        """Yield the items `[start:stop]`, each passed through `transform`."""
        items = self._items(start, stop)
        return map(transform, items) if transform else items

    def _items(self, start: int, stop: int) -> Iterator[Array]:
        for number in range(start // ITEMS_PER_SHARD, math.ceil(stop / ITEMS_PER_SHARD)):
            first = number * ITEMS_PER_SHARD
            with self._open(number) as file:
                places = self._index(file, number)
                for chunk in range(max(start, first), min(stop, first + ITEMS_PER_SHARD)):
                    data = self._read(file, places[chunk - first], f"chunk {chunk}")
                    yield self._decompress(data)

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
            raise self._damaged(f"{self._name(number)} is missing") from error

    def _index(self, file: IO[bytes], number: int) -> list[list[int]]:
        """Return the offset and size of each chunk in a shard."""
        size = self._shard_bytes[number]
        found = file.seek(0, os.SEEK_END)
        if found != size:
            raise self._damaged(f"{self._name(number)} has {found:,} bytes, not {size:,}")
        index = self._read(file, (size - INDEX_BYTES, INDEX_BYTES), f"the index of shard {number}")
        places = np.frombuffer(index, "<u8").reshape(-1, 2)
        places = places[places[:, 0] != ABSENT]
        if len(places) != len(self._chunks(number)):
            raise self._damaged("zarr.json gives the wrong length")
        return list(places.tolist())

    def _shard(self, number: int) -> Path:
        return self.folder / shard_name(number, len(self._item_shape))

    def _read(self, file: IO[bytes], place: Sequence[int], what: str) -> bytes:
        """Return the bytes at an offset and size, once the checksum at their end has held."""
        offset, size = place
        file.seek(offset)
        stored = file.read(size)
        data = stored[:-4]
        if len(stored) != size or with_checksum(data) != stored:
            raise self._damaged(f"{what} fails its checksum")
        return data

    def _decompress(self, chunk: bytes) -> Array:
        if self._opaque:
            return np.frombuffer(chunk, self._dtype, offset=ONE_STRING.size)
        *plane, channels = self._item_shape
        values: Array
        if self._has_pcodec:
            values = PCODEC.decode(chunk)
        else:
            values = np.frombuffer(blosc.decompress(chunk), self._dtype)
        if values.size != math.prod(self._item_shape):
            raise self._damaged("zarr.json gives the wrong shape")
        return values.reshape(channels, *plane).transpose(*range(1, len(plane) + 1), 0)

    def _damaged(self, cause: str) -> CacheError:
        return DamagedArrayError(self.folder, cause)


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
