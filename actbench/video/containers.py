"""Finds files that are cut short. Decoders read those without complaint, but containers give sizes.

A download that reserved its room and then stopped shows as zeros where a header should be.
Anything else that is odd is left for the decoder to judge.
"""

import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import IO

from actbench.errors import VideoError

_EBML_SEGMENT, _EBML_CLUSTER = 0x18538067, 0x1F43B675
_TAIL_BYTES = 4096
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


def _cut(size: int, declared: int) -> str:
    return f"the file is cut short, at {size:,} of {declared:,} bytes"


def _zeros(position: int) -> str:
    return f"the file is cut short or damaged, with only zeros at byte {position:,}"


def _read_at(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _avi_fault(file: IO[bytes], size: int) -> str | None:
    position = end = 0
    while len(header := _read_at(file, position, 12)) == 12:
        tag, length, kind = struct.unpack("<4sI4s", header)
        if tag == b"RIFF":  # a file over 1 GB has several
            if size < position + length and length != 0xFFFFFFFF:
                return _cut(size, position + length + 8)
            end = position + length
        elif position >= end or not tag.isascii():
            break
        elif not any(header):
            return _zeros(position)
        enter = tag == b"RIFF" or (tag, kind) == (b"LIST", b"movi")
        position += 12 if enter else 8 + length + length % 2
    return None


def _mp4_fault(file: IO[bytes], size: int) -> str | None:
    position, seen = 0, set()
    while len(header := _read_at(file, position, 16)) >= 8:
        length, kind = struct.unpack(">I4s", header[:8])
        if length == 1:
            length = int.from_bytes(header[8:])
        if position + length > size and kind in (b"mdat", b"moov", b"moof"):
            return _cut(size, position + length)
        seen.add(kind)
        if length < 8:
            break
        position += length
    if b"mdat" in seen and b"moov" not in seen:
        return "the file is cut short: it ends before its index"
    return None


def _matroska_fault(file: IO[bytes], size: int) -> str | None:
    position, end = 0, size
    while position < end:
        header = _read_at(file, position, 16).ljust(24, b"\x80")
        if not header[0]:
            return _zeros(position)
        id_bytes = 9 - header[0].bit_length()  # a number's leading zeros give its length
        length_bytes = 9 - header[id_bytes].bit_length()
        unknown = 2 ** (7 * length_bytes) - 1  # all ones, from a recorder that could not go back
        length = int.from_bytes(header[id_bytes : id_bytes + length_bytes]) & unknown
        position += id_bytes + length_bytes
        if length == unknown:
            continue
        if position + length > size:
            return _cut(size, position + length)
        if (kind := int.from_bytes(header[:id_bytes])) == _EBML_SEGMENT:
            end = position + length
        elif kind != _EBML_CLUSTER:
            position += length
    return None


def _checker(start: bytes) -> Callable[[IO[bytes], int], str | None] | None:
    if start.startswith(b"RIFF"):
        return _avi_fault
    if start.startswith(b"\x1a\x45\xdf\xa3"):
        return _matroska_fault
    return _mp4_fault if start[4:8] in _FIRST_BOXES else None


def ends_in_zeros(path: Path) -> bool:
    with path.open("rb") as file:
        return not any(_read_at(file, max(path.stat().st_size - _TAIL_BYTES, 0), _TAIL_BYTES))


def check_container(path: Path) -> bool:
    """Raise if it is not whole. Returns whether it is AVI, MP4, QuickTime, Matroska or WebM."""
    with path.open("rb") as file:
        if not (start := file.read(8)):
            raise VideoError(path, "the file is empty")
        checker = _checker(start)
        if checker and (fault := checker(file, file.seek(0, os.SEEK_END))):
            raise VideoError(path, fault)
    return checker is not None
