"""RAR archives, solid ones too, in one pass through the UnRAR library."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from actbench.errors import InputError

# UnRAR's return codes, and the flags of a member's header.
_END_OF_ARCHIVE = 10
_NO_PASSWORD = 22
_SPANS_VOLUMES = 0x03
_ENCRYPTED = 0x04
_FOLDER = 0x20

Write = Callable[[bytes], None]


class BadRarError(Exception):
    """A RAR archive cannot be read. The message is the cause."""


def _damaged(code: int) -> BadRarError:
    cause = "it needs a password" if code == _NO_PASSWORD else "it is damaged or cut short"
    return BadRarError(f"{cause} (UnRAR error {code})")


def _library() -> Any:
    return import_module("unrar.cffi.unrarlib")


def check_unpacker(name: str) -> None:
    """Raise `InputError`, which names the file, unless the UnRAR library loads."""
    try:
        _library()
    except ImportError as error:
        raise InputError(
            f"Nothing here can unpack {name}: the package unrar2-cffi does not load ({error})."
            " Install it, or unpack the file with another program and give the folder with --from."
        ) from error


def _copy(header: Any, thread: ThreadPoolExecutor, write: Write) -> None:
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
    except _library().BadRarFile as error:
        raise _damaged(error.code) from error
    if failures:
        raise failures[0]


def rar_files(path: Path, listing: bool) -> Iterator[tuple[str, int, Callable[[Write], None]]]:
    """Yield each file's name, size and reader. Unless `listing`, call each reader in its turn."""
    check_unpacker(path.name)
    unrar = _library()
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
                    raise _damaged(code)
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
    except unrar.BadRarFile as error:
        raise _damaged(error.code) from error
