"""Real archives, from a mapping of names to bytes."""

import io
import struct
import sys
import tarfile
import zipfile
import zlib

import pytest

needs_unrar = pytest.mark.skipif(sys.version_info >= (3, 15), reason="unrar2-cffi has no wheel.")


def as_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(str(name), data)
    return buffer.getvalue()


def as_tar(files, compression=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(str(name))
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def _rar_block(kind, flags, body):
    block = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
    return struct.pack("<H", zlib.crc32(block) & 0xFFFF) + block


def as_rar(files, flags=0):
    """RAR 3 with no compression, since no free program can compress one."""
    parts = [b"Rar!\x1a\x07\x00", _rar_block(0x73, 0, bytes(6))]
    for name, data in files.items():
        name, size = str(name).replace("/", "\\").encode(), len(data)
        body = struct.pack(
            "<IIBIIBBHI", size, size, 2, zlib.crc32(data), 0, 29, 0x30, len(name), 32
        )
        parts += [_rar_block(0x74, 0x8000 | flags, body + name), data]
    return b"".join([*parts, _rar_block(0x7B, 0x4000, b"")])
