"""Fetches one of several archives from ordered mirrors. Only the right checksum is accepted."""

import hashlib
import itertools
import re
import ssl
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import requests

from actbench._utils.progress import Reporter
from actbench.datasets.spec import Archive
from actbench.errors import DownloadError, InputError, option

RETRY_PAUSES_S = (1.0, 3.0, 9.0)  # they start over whenever an attempt gets further
TIMEOUT_S = 30.0
_BLOCK_BYTES = 1 << 16
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)


class _UnusableError(Exception):
    """This address will not give the file."""


class _TemporaryError(Exception):
    """This address may give the file if it is asked again."""


def check_mirror(mirror: str) -> None:
    """Raise `InputError` unless a user's mirror is a web address."""
    if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", mirror, re.IGNORECASE):
        raise InputError(
            f"A mirror is the http or https address of a folder, not {_shown(mirror)!r}."
            f" Give local files with {option('source')}."
        )


def _shown(address: str) -> str:
    """Return the address without any user name or password."""
    return re.sub(r"//[^/]*@", "//", address)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _is_right(path: Path, archive: Archive) -> bool:
    algorithm, _, wanted = archive.checksum.partition(":")
    with path.open("rb") as file:
        hasher = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return hasher.hexdigest() == wanted


def _save(response: requests.Response, part: Path, archive: Archive, reporter: Reporter) -> None:
    """Write the response's body to `part`, from the byte at which the server starts."""
    if response.status_code not in (200, 206):
        kind = _TemporaryError if response.status_code in _TEMPORARY_STATUSES else _UnusableError
        raise kind(f"it answered {response.status_code}")
    if "html" in response.headers.get("Content-Type", ""):
        raise _UnusableError("it answered with a web page")
    resumed = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    size = int(resumed[1]) if resumed and response.status_code == 206 else 0
    length = response.headers.get("Content-Length", "")
    total = size + int(length) if length.isdecimal() else archive.max_bytes
    if size > _size(part):
        raise _UnusableError("it sent another part of the file than was asked for")
    if total > archive.max_bytes:
        raise _UnusableError("its file is too large to be the right one")
    with part.open("ab") as file, reporter.bar(archive.name, total, size, "bytes") as advance:
        file.truncate(size)
        for block in response.iter_content(_BLOCK_BYTES):
            size += len(block)
            if size > archive.max_bytes:
                raise _UnusableError("its file is too large to be the right one")
            file.write(block)
            advance(steps=len(block))


def _is_bad_certificate(error: BaseException | None) -> bool:
    """Return whether an error goes back to a certificate, which asking again will not mend."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error is not None


def _attempt(address: str, part: Path, archive: Archive, reporter: Reporter) -> None:
    """Fetch whatever `part` lacks."""
    headers = {"Accept-Encoding": "identity"}
    had = _size(part)
    if had:
        headers["Range"] = f"bytes={had}-"
    try:
        with requests.get(address, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
            if not (had and response.status_code == 416):  # 416: there is no more to send
                _save(response, part, archive, reporter)
    except requests.exceptions.SSLError as error:
        if not _is_bad_certificate(error):
            raise _TemporaryError("the secure connection failed") from error
        raise _UnusableError(
            "its certificate cannot be verified. To trust another authority,"
            " set REQUESTS_CA_BUNDLE to its PEM file"
        ) from error
    except requests.Timeout as error:
        raise _TemporaryError(f"it did not answer in {TIMEOUT_S:g} s") from error
    except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
        raise _TemporaryError("the connection failed or dropped") from error
    except requests.RequestException as error:
        raise _UnusableError(f"the request failed ({type(error).__name__})") from error


def _persist(address: str, part: Path, archive: Archive, reporter: Reporter) -> None:
    """Ask one address again and again, for as long as the file grows or pauses are left."""
    pauses = list(RETRY_PAUSES_S)
    furthest = _size(part)
    while True:
        try:
            return _attempt(address, part, archive, reporter)
        except _TemporaryError as error:
            if _size(part) > furthest:
                pauses = list(RETRY_PAUSES_S)
                furthest = _size(part)
            if not pauses:
                raise _UnusableError(str(error)) from error
            reporter.note(f"{_shown(address)}: {error}. Trying again.")
            time.sleep(pauses.pop(0))


def _fetch(address: str, part: Path, archive: Archive, reporter: Reporter) -> None:
    """Complete `part` from one address, and check its checksum."""
    # If bytes were there already, they may be the wrong ones, so the mirror gets a clean try.
    for _ in range(2 if _size(part) else 1):
        _persist(address, part, archive, reporter)
        if _is_right(part, archive):
            return
        part.unlink()
    raise _UnusableError("its file has the wrong checksum")


def _part(folder: Path, archive: Archive) -> Path:
    return folder / f"{archive.name}.part"


def _set_aside(path: Path, reporter: Reporter) -> None:
    """Rename a file that has an archive's name but not its checksum. It may be the user's own."""
    names = (path.with_name(f"other-{number}-{path.name}") for number in itertools.count(1))
    aside = path.rename(next(name for name in names if not name.exists()))
    reporter.note(f"{path} does not have the published checksum. It is kept as {aside.name}.")


def bytes_to_fetch(archive: Archive, folder: Path) -> int:
    """Return the most that is still to be downloaded of the archive."""
    had = max(_size(folder / archive.name), _size(_part(folder, archive)))
    return max(archive.max_bytes - had, 0)


def download(
    choices: Sequence[Archive],
    folder: Path,
    own_mirrors: Sequence[str],
    reporter: Reporter,
    remedy: str = "",
) -> Path:
    """Fetch any one of the archives to `folder`, and return its path. Own mirrors come first.

    If none gives it, the error ends in `remedy`, or else in that for a dataset's archive.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for archive in choices:
        path = folder / archive.name
        if path.exists():
            if _is_right(path, archive):
                return path
            _set_aside(path, reporter)
    offers = [(mirror, archive) for mirror in own_mirrors for archive in choices]
    offers += [(mirror, archive) for archive in choices for mirror in archive.mirrors]
    failures = []
    for mirror, archive in offers:
        address = f"{mirror.rstrip('/')}/{quote(archive.name)}"
        reporter.note(f"Downloading {_shown(address)}")
        try:
            _fetch(address, _part(folder, archive), archive, reporter)
        except _UnusableError as error:
            failures.append(f"  {_shown(address)}: {error}.")
            reporter.note(f"  Given up: {error}.")
            continue
        path = _part(folder, archive).replace(folder / archive.name)
        for other in choices:
            _part(folder, other).unlink(missing_ok=True)
        return path
    remedy = remedy or (
        f"Run this again to resume, add a mirror with {option('mirrors', 'URL')},"
        f" or give a local copy with {option('source')}."
    )
    raise DownloadError("\n".join([f"No mirror gave {choices[0].name}:", *failures, remedy]))
