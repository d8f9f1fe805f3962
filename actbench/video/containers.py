"""Finds files that are cut short. Decoders read those without complaint, but containers give sizes.

A download that reserved its room and then stopped shows as zeros where a header should be.
Anything else that is odd is left for the decoder to judge.

Each `_*_fault` function returns what is wrong with an open file, or None.
"""

import os
import re
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO
from uuid import UUID

from actbench.errors import VideoError

_TAIL_BYTES = 4096
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_EBML_SEGMENT = 0x18538067
_EBML_CLUSTER = 0x1F43B675
_ASF_HEADER = UUID("75b22630-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_FILE_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_ASF_DATA = UUID("75b22636-668e-11cf-a6d9-00aa0062ce6c").bytes_le
_ASF_PACKET = b"\x82\0\0"
_ASF_BROADCAST_FLAG = 1
_FLV_TAG_TYPES = (8, 9, 18)  # audio, video and metadata
_FLV_FILE_SIZE = re.compile(rb"\x00\x08filesize\x00(.{8})", re.DOTALL)
_OGG_END_OF_STREAM_FLAG = 4
_START_CODE = b"\0\0\1"
_MPEG_END = 0xB9
_MPEG_PACK = 0xBA
_TS_SYNC = b"\x47"
_TS_PACKET_BYTES = 188
_TS_TAIL_PACKETS = 1024
_CUT_IN_A_PACKET = "the file is cut short, in the middle of a packet"


class TruncatedVideoError(VideoError):
    """A video's file is cut short, as by a download that stopped."""


def _cut(size: int, declared: int) -> str:
    return f"the file is cut short, at {size:,} of {declared:,} bytes"


def _zeros(position: int) -> str:
    return f"the file is cut short or damaged, with only zeros at byte {position:,}"


def _read_at(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _avi_fault(file: IO[bytes], size: int) -> str | None:
    position = 0
    end = 0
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
        holds_chunks = tag == b"RIFF" or (tag == b"LIST" and kind == b"movi")
        position += 12 if holds_chunks else 8 + length + length % 2
    return None


def _mp4_fault(file: IO[bytes], size: int) -> str | None:
    position = 0
    seen = set()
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
    position = 0
    end = size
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
        kind = int.from_bytes(header[:id_bytes])
        if kind == _EBML_SEGMENT:
            end = position + length
        elif kind != _EBML_CLUSTER:
            position += length
    return None


def _asf_fault(file: IO[bytes], size: int) -> str | None:
    """Check WMV's container, whose data object holds packets of one size."""
    position = 30  # the header object's own fields come before the objects inside it
    flags = 0
    packet_bytes = 0
    while len(header := _read_at(file, position, 100)) == 100:
        kind, length = struct.unpack_from("<16sQ", header)
        if kind == _ASF_FILE_PROPERTIES:
            flags, packet_bytes = struct.unpack_from("<2I", header, 88)
        # A live recording's header was written before its size was known.
        is_live_data = kind == _ASF_DATA and flags & _ASF_BROADCAST_FLAG
        end = size if is_live_data else position + length
        if end > size:
            return _cut(size, end)
        if kind == _ASF_DATA and packet_bytes:
            return _asf_packet_fault(file, range(position + 50, end, packet_bytes))
        if length < 24:
            break
        position = end
    return None


def _asf_packet_fault(file: IO[bytes], starts: range) -> str | None:
    for start in starts:
        header = _read_at(file, start, 16)
        if header == bytes(16):
            return _zeros(start)
        if not header.startswith(_ASF_PACKET):
            break
        if start + starts.step > starts.stop:
            return _CUT_IN_A_PACKET
    return None


def _flv_fault(file: IO[bytes], size: int) -> str | None:
    found = _FLV_FILE_SIZE.search(_read_at(file, 0, 2048))
    declared = struct.unpack(">d", found[1])[0] if found else 0
    if size < 0.99 * declared < 2**63:  # tools that rewrite the metadata leave it a little off
        return _cut(size, int(declared))
    position = int.from_bytes(_read_at(file, 5, 4)) + 4
    while header := _read_at(file, position, 11):
        if header == bytes(11):
            return _zeros(position)
        if header[0] not in _FLV_TAG_TYPES:
            break
        position += 11 + int.from_bytes(header[1:4])
        if position > size:
            return _CUT_IN_A_PACKET
        position += 4  # the tag's size again
    return None


def _ogg_fault(file: IO[bytes], size: int) -> str | None:
    position = 0
    has_ended = False
    while (header := _read_at(file, position, 27)).startswith(b"OggS"):
        segments = header[-1]
        position += 27 + segments + sum(file.read(segments))
        if position > size:
            return _CUT_IN_A_PACKET
        has_ended = bool(header[5] & _OGG_END_OF_STREAM_FLAG)
    return None if has_ended else "the file is cut short or damaged: it stops before its last page"


def _program_stream_fault(file: IO[bytes], size: int) -> str | None:
    """Check MPG's container. It has no total size, so a cut between two packets passes here."""
    position = 0
    has_ended = False
    while (header := _read_at(file, position, 14).ljust(14, b"\1")).startswith(_START_CODE):
        if header[3] < _MPEG_END:
            break
        has_ended = header[3] == _MPEG_END
        if has_ended:
            position += 4
        elif header[3] != _MPEG_PACK:
            position += 6 + int.from_bytes(header[4:6])
        elif header[4] >> 6 == 1:  # MPEG-2's pack header is longer than MPEG-1's, and has stuffing
            position += 14 + (header[13] & 7)
        else:
            position += 12
    if position > size:
        return _CUT_IN_A_PACKET
    # Zeros after the end code are padding, and a Video CD has a few between its packs.
    if not has_ended and _read_at(file, position, _TAIL_BYTES) == bytes(_TAIL_BYTES):
        return _zeros(position)
    return None


def _transport_stream_fault(file: IO[bytes], size: int, *, prefix_bytes: int) -> str | None:
    """Check the end of an MTS file. M2TS puts a prefix before each packet."""
    stride = prefix_bytes + _TS_PACKET_BYTES
    first = max(size // stride - _TS_TAIL_PACKETS, 0) * stride
    awaited: dict[int, int] = {}  # the bytes that each stream's last PES packet still lacks
    for position in range(first, size, stride):
        packet = _read_at(file, position + prefix_bytes, _TS_PACKET_BYTES)
        if packet == bytes(_TS_PACKET_BYTES):
            return _zeros(position)
        if packet and not packet.startswith(_TS_SYNC):
            return None
        if len(packet) < _TS_PACKET_BYTES:
            return _CUT_IN_A_PACKET
        stream_id = int.from_bytes(packet[1:3]) & 0x1FFF
        starts_pes = packet[1] & 0x40
        has_adaptation_field = packet[3] & 0x20
        payload = packet[5 + packet[4] :] if has_adaptation_field else packet[4:]
        if starts_pes and payload.startswith(_START_CODE):
            awaited[stream_id] = 6 + int.from_bytes(payload[4:6])  # video may give 0, for unknown
        if stream_id in awaited:
            awaited[stream_id] -= len(payload)
    return _CUT_IN_A_PACKET if any(lacking > 0 for lacking in awaited.values()) else None


def _checker(start: bytes) -> Callable[[IO[bytes], int], str | None] | None:
    """Return the check for the container that starts with these bytes."""
    by_signature = {
        b"RIFF": _avi_fault,
        b"\x1a\x45\xdf\xa3": _matroska_fault,
        _ASF_HEADER: _asf_fault,
        b"FLV\1": _flv_fault,
        b"OggS": _ogg_fault,
        _START_CODE + bytes([_MPEG_PACK]): _program_stream_fault,
    }
    if start[4:8] in _MP4_FIRST_BOXES:
        return _mp4_fault
    for signature, checker in by_signature.items():
        if start.startswith(signature):
            return checker
    for prefix_bytes in (0, 4):
        first_bytes = start[prefix_bytes :: prefix_bytes + _TS_PACKET_BYTES]
        if first_bytes.startswith(3 * _TS_SYNC):
            return partial(_transport_stream_fault, prefix_bytes=prefix_bytes)
    return None


def ends_in_zeros(path: Path) -> bool:
    """Return whether the file's last few kilobytes are all zero."""
    with path.open("rb") as file:
        return not any(_read_at(file, max(path.stat().st_size - _TAIL_BYTES, 0), _TAIL_BYTES))


def check_container(path: Path) -> None:
    """Raise `VideoError` if the file is empty, or its container shows that it is not whole."""
    with path.open("rb") as file:
        start = file.read(512)
        if not start:
            raise VideoError(path, "the file is empty")
        checker = _checker(start)
        fault = checker(file, file.seek(0, os.SEEK_END)) if checker else None
    if fault:
        raise TruncatedVideoError(path, fault)
