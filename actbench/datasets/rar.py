"""RAR archives, solid ones too, in one pass through the UnRAR library."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from actbench.errors import InputError

_END_OF_ARCHIVE, _NO_PASSWORD = 10, 22
_SPANS_VOLUMES, _ENCRYPTED, _FOLDER = 0x03, 0x04, 0x20

Write = Callable[[bytes], None]


class BadRarError(Exception):
    pass


def _damaged(code: int) -> BadRarError:
    cause = "it needs a password" if code == _NO_PASSWORD else "it is damaged or cut short"
    return BadRarError(f"{cause} (UnRAR error {code})")


def _library() -> Any:
    return import_module("unrar.cffi.unrarlib")


def check_unpacker(name: str) -> None:
    try:
        _library()
    except ImportError as error:
        raise InputError(
            f"Nothing here can unpack {name}: the package unrar2-cffi does not load ({error})."
            " Install it, or unpack the file with another program and give the folder with --from."
        ) from error


def _copy(header: Any, thread: ThreadPoolExecutor, write: Write) -> None:
    """Exceptions cannot cross the C library: ours wait, and Ctrl-C stays on the main thread."""
    failures: list[Exception] = []

    def guarded(block: bytes) -> None:
        try:
            if not failures:
                write(block)
        except Exception as error:
            failures.append(error)

    try:
        thread.submit(header.test, guarded).result()
    except _library().BadRarFile as error:
        raise _damaged(error.code) from error
    if failures:
        raise failures[0]


def rar_files(path: Path, listing: bool) -> Iterator[tuple[str, int, Callable[[Write], None]]]:
    """Each file's name, size and reader. Unless `listing`, call each reader before the next."""
    check_unpacker(path.name)
    unrar = _library()
    opener = unrar.RarArchive.open_for_metadata if listing else unrar.RarArchive.open_for_processing
    try:
        with opener(path) as archive, ThreadPoolExecutor(1) as thread:
            # The package's own loop takes a damaged header for the end of the archive.
            while not (
                code := unrar.RARReadHeaderEx(archive.handle, raw := unrar.RARHeaderDataEx())
            ):
                header = unrar.RarHeader(archive, raw)
                if header.Flags & _ENCRYPTED:
                    raise BadRarError("it needs a password")
                if header.Flags & _SPANS_VOLUMES:
                    raise BadRarError("it is one of several volumes")
                if not header.Flags & _FOLDER:
                    size = header.UnpSize + (header.UnpSizeHigh << 32)
                    yield header.FileNameW, size, partial(_copy, header, thread)
                if listing or header.Flags & _FOLDER:
                    header.skip()
            if code != _END_OF_ARCHIVE:
                raise _damaged(code)
    except unrar.BadRarFile as error:
        raise _damaged(error.code) from error
