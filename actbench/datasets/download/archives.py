"""Unpacks zip, tar and RAR. Only plain files are written, by us, and only below the target."""

import gzip
import hashlib
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rich.filesize import decimal

from actbench._utils.progress import Advance, Reporter
from actbench.errors import InputError, option
from actbench.readers.files import MAX_FILES, is_hidden

MAX_UNPACKED_BYTES = 4 * 10**12
MAX_NESTING = 2  # HMDB51 is a RAR of RARs, and someone will zip that
_SUFFIX = re.compile(r"\.(zip|rar|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_BLOCK_BYTES = 1 << 20
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    NotImplementedError,
)

Write = Callable[[bytes], None]
# Each file's name, its size, and a function that passes its bytes to a writer.
_Files = Iterator[tuple[str, int, Callable[[Write], None]]]

# UnRAR's return codes, and the flags of a member's header.
_END_OF_ARCHIVE = 10
_NO_PASSWORD = 22
_SPANS_VOLUMES = 0x03
_ENCRYPTED = 0x04
_FOLDER = 0x20


class _RefusedError(Exception):
    """The archive is not unpacked. The message is the cause."""


def is_archive(name: str) -> bool:
    """Return whether a file's name is that of a zip, tar or RAR archive."""
    return bool(_SUFFIX.search(name))


def _pump(opener: Callable[[], IO[bytes] | None], write: Write) -> None:
    source = opener()
    assert source
    with source:
        while block := source.read(_BLOCK_BYTES):
            write(block)


def _zip_files(path: Path) -> _Files:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if info.flag_bits & 1:
                raise _RefusedError("it needs a password")
            if not info.filename.endswith(("/", "\\")):
                yield info.filename, info.file_size, partial(_pump, partial(archive.open, info))


def _tar_files(path: Path) -> _Files:
    with tarfile.open(path) as archive:
        for info in archive:
            if info.isfile():
                yield info.name, info.size, partial(_pump, partial(archive.extractfile, info))
            elif not info.isdir():
                raise _RefusedError(f"{info.name} is a link or a device, not a file")
        # tarfile takes a cut or damaged header for the end, which is really a block of zeros.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise _RefusedError("it is damaged or cut short")
        while archive.fileobj.read(_BLOCK_BYTES):  # the compressor's checksum comes last
            pass


def _rar_error(code: int) -> _RefusedError:
    cause = "it needs a password" if code == _NO_PASSWORD else "it is damaged or cut short"
    return _RefusedError(f"{cause} (UnRAR error {code})")


def _unrar() -> Any:
    return import_module("unrar.cffi.unrarlib")


def check_unpacker(name: str) -> None:
    """Raise `InputError`, which names the file, unless the UnRAR library loads."""
    try:
        _unrar()
    except ImportError as error:
        raise InputError(
            f"Nothing here can unpack {name}: the package unrar2-cffi does not load ({error})."
            " Install it, or unpack the file with another program and give the folder"
            f" with {option('source')}."
        ) from error


def _pump_rar(header: Any, thread: ThreadPoolExecutor, write: Write) -> None:
    """Pass one member's bytes to `write`.

    Exceptions cannot cross the C library, so ours wait, and Ctrl-C stays on the main thread.
    """
    failures: list[Exception] = []

    def guarded(block: bytes) -> None:
        try:
            if not failures:
                write(block)
        except Exception as error:
            failures.append(error)

    try:
        thread.submit(header.test, guarded).result()
    except _unrar().BadRarFile as error:
        raise _rar_error(error.code) from error
    if failures:
        raise failures[0]


def _rar_files(path: Path, listing: bool) -> _Files:
    """Yield the files in one pass, as a solid RAR needs. Unless `listing`, read each in turn."""
    check_unpacker(path.name)
    unrar = _unrar()
    opener = unrar.RarArchive.open_for_metadata if listing else unrar.RarArchive.open_for_processing
    try:
        with opener(path) as archive, ThreadPoolExecutor(1) as thread:
            # The package's own loop takes a damaged header for the end of the archive.
            while True:
                raw = unrar.RARHeaderDataEx()
                code = unrar.RARReadHeaderEx(archive.handle, raw)
                if code == _END_OF_ARCHIVE:
                    return
                if code:
                    raise _rar_error(code)
                header = unrar.RarHeader(archive, raw)
                if header.Flags & _ENCRYPTED:
                    raise _RefusedError("it needs a password")
                if header.Flags & _SPANS_VOLUMES:
                    raise _RefusedError("it is one of several volumes")
                if not header.Flags & _FOLDER:
                    size = header.UnpSize + (header.UnpSizeHigh << 32)
                    yield header.FileNameW, size, partial(_pump_rar, header, thread)
                if listing or header.Flags & _FOLDER:
                    header.skip()
    except unrar.BadRarFile as error:
        raise _rar_error(error.code) from error


def _files(path: Path, listing: bool = False) -> _Files:
    """Yield an archive's files. Its content tells its kind, since a name can be wrong."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"Rar!":
        return _rar_files(path, listing)
    if start in (b"PK\3\4", b"PK\5\6"):
        return _zip_files(path)
    if not tarfile.is_tarfile(path):
        raise _RefusedError("it is neither a folder nor a zip, tar or RAR archive")
    return _tar_files(path)


def _below(name: str) -> PurePosixPath:
    """Return a member's name as a path that stays below the target folder, or refuse it."""
    path = PurePosixPath(name.replace("\\", "/"))
    has_drive = any(re.match(r"[A-Za-z]:", part) for part in path.parts)
    if path.is_absolute() or ".." in path.parts or not path.parts or has_drive:
        raise _RefusedError(f"{name} would land outside the target folder")
    return path


@dataclass
class _Unpacker:
    """Unpacks an archive and those inside it, and keeps the totals that the limits apply to."""

    target: Path
    wanted: Callable[[str], bool]
    hashes: dict[str, str] = field(default_factory=dict)
    files: int = 0
    size_bytes: int = 0

    def measure(self, archive: Path, folder: PurePosixPath) -> int:
        """Return the size that an archive lists, or refuse it before anything is written."""
        total = 0
        needed = 0
        free = shutil.disk_usage(self.target).free
        for name, size, _ in _files(archive, listing=True):
            self.files += 1
            total += size
            if self.wanted(str(folder / _below(name))):
                needed += size
            if self.files > MAX_FILES:
                raise _RefusedError(f"it passes the limit of {MAX_FILES:,} files")
            if self.size_bytes + total > MAX_UNPACKED_BYTES:
                raise _RefusedError(f"it passes the limit of {decimal(MAX_UNPACKED_BYTES)}")
            if needed > free:
                raise _RefusedError(f"it needs more than the {decimal(free)} free on the disk")
        self.size_bytes += total
        return total

    def unpack(self, archive: Path, folder: PurePosixPath, depth: int, advance: Advance) -> None:
        for name, size, read in _files(archive):
            member = folder / _below(name)
            is_shown = not any(map(is_hidden, member.parts))
            if is_shown and is_archive(member.name):
                self._unpack_inner(member, size, read, depth + 1)
            elif is_shown and self.wanted(str(member)):
                self.hashes[str(member)] = self._write(member, size, read)
            else:
                read(lambda block: None)
            advance(steps=size)

    def _unpack_inner(
        self, member: PurePosixPath, size: int, read: Callable[[Write], None], depth: int
    ) -> None:
        if depth > MAX_NESTING:
            raise _RefusedError(f"{member} is an archive more than {MAX_NESTING} levels down")
        self._write(member, size, read)
        inner = self.target / member
        folder = member.with_name(_SUFFIX.sub("", member.name))
        try:
            self.measure(inner, folder)
            self.unpack(inner, folder, depth, advance=lambda state="", steps=1: None)
        except (_RefusedError, *_DAMAGE) as error:
            raise _RefusedError(f"in {member}, {_cause(error)}") from error
        inner.unlink()

    def _write(self, member: PurePosixPath, size: int, read: Callable[[Write], None]) -> str:
        """Write one file, and return its SHA-256."""
        path = self.target / member
        hasher = hashlib.sha256()
        if path.exists():
            raise _RefusedError(f"it holds {member} twice")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:

            def write(block: bytes) -> None:
                if file.tell() + len(block) > size:
                    raise _RefusedError(f"{member} is larger than the archive says")
                hasher.update(block)
                file.write(block)

            read(write)
        return hasher.hexdigest()


def _cause(error: Exception) -> str:
    if isinstance(error, _RefusedError):
        return str(error)
    return f"it is damaged, cut short or packed in an unknown way ({error})"


def unpack(
    archive: Path,
    target: Path,
    reporter: Reporter,
    wanted: Callable[[str], bool] = lambda name: True,
) -> dict[str, str]:
    """Fill a new folder, and return each file's SHA-256 by its path there.

    An archive inside the archive becomes a folder. Hidden files are left out.
    """
    target.mkdir()
    unpacker = _Unpacker(target, wanted)
    try:
        total = unpacker.measure(archive, PurePosixPath())
        with reporter.bar(f"unpacking {archive.name}", total, unit="bytes") as advance:
            unpacker.unpack(archive, PurePosixPath(), depth=0, advance=advance)
    except (_RefusedError, *_DAMAGE) as error:
        raise InputError(f"Cannot unpack {archive}: {_cause(error)}.") from error
    return unpacker.hashes
