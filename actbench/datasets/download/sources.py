"""From what a user names, or from the mirrors, to folders that hold a dataset's files.

An archive is unpacked into the workspace, with an index by which to restore any of its files.
"""

import shutil
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rich.filesize import decimal

from actbench._utils.files import Fingerprint, HashCache, file_stamp, long_path
from actbench._utils.progress import Reporter
from actbench._utils.records import read_record, write_record
from actbench.datasets.download.archives import check_unpacker, is_archive, unpack
from actbench.datasets.spec import Archive, Spec
from actbench.errors import InputError, abbreviate, command, option
from actbench.readers.files import is_gif, is_hidden, is_video, walk_files
from actbench.workspace import Workspace

FORMAT = 1
_INDEX = ".index.json"

_UNPACKED_RATIO = 1.1  # video hardly compresses


@dataclass(frozen=True)
class _Index:
    archive: Path
    content: Fingerprint  # of the archive
    files: dict[str, Fingerprint]


@dataclass(frozen=True)
class Unpacked:
    """The folder that one archive was unpacked to."""

    workspace: Workspace
    folder: Path
    _index: _Index

    @classmethod
    def all_of(cls, workspace: Workspace, dataset: str) -> list["Unpacked"]:
        """Return the unpacked archives of a dataset, with the latest last."""
        remedy = f"Delete its folder and run `{command('prepare', dataset)}` again."
        paths = sorted(
            (workspace.unpacked / dataset).glob(f"*/{_INDEX}"), key=lambda p: file_stamp(p)[1]
        )
        return [cls(workspace, p.parent, read_record(p, _Index, FORMAT, remedy)) for p in paths]

    @property
    def files(self) -> list[Path]:
        """What was unpacked and is still there as it was, and last the index."""
        stamps = {self.folder / name: known.stamp for name, known in self._index.files.items()}
        unchanged = [p for p, stamp in stamps.items() if p.is_file() and file_stamp(p) == stamp]
        return [*unchanged, self.folder / _INDEX]

    @classmethod
    def make(
        cls, workspace: Workspace, dataset: str, archive: Path, reporter: Reporter
    ) -> "Unpacked":
        """Unpack the archive, unless the same bytes have been unpacked before."""
        content = HashCache().fingerprint(archive)
        folder = workspace.unpacked / dataset / content.sha256[:16]
        origin = workspace.portable(archive)
        for old in cls.all_of(workspace, dataset):
            if old.folder == folder:
                return old._saved(replace(old._index, archive=origin, content=content))
        with workspace.writing(folder) as unfinished:
            hashes = unpack(archive, long_path(unfinished), reporter)
            files = {
                name: Fingerprint(sha256, file_stamp(long_path(unfinished) / name))
                for name, sha256 in hashes.items()
            }
            index = _Index(origin, content, files)
            write_record(unfinished / _INDEX, index, FORMAT)
        return cls(workspace, folder, index)

    @property
    def archive(self) -> Path:
        return self.workspace.root / self._index.archive

    def is_from(self, archive: Path) -> bool:
        """Return whether that file is its archive, unchanged or since deleted."""
        return archive == self.archive and (
            not archive.exists() or file_stamp(archive) == self._index.content.stamp
        )

    def spoiled(self, suspects: Container[Path]) -> set[str]:
        """Return the files that are gone or changed. Only suspects and restamped ones are read."""
        hashes = HashCache()
        spoiled = set()
        restamped = {}
        for name, known in self._index.files.items():
            path = self.folder / name
            if not path.is_file():
                spoiled.add(name)
                continue
            found = hashes.fingerprint(path, None if path in suspects else known)
            if found.sha256 != known.sha256:
                spoiled.add(name)
            elif found != known:
                restamped[name] = found
        if restamped:
            self._saved(replace(self._index, files=self._index.files | restamped))
        return spoiled

    def restore(self, names: set[str], archive: Path, reporter: Reporter) -> None:
        """Unpack those files again, over any that are there."""
        if not archive.is_file():
            raise InputError(
                f"{abbreviate(sorted(names))} in {self.folder} must be restored from {archive},"
                f" which has gone. Give that archive with {option('source')}."
            )
        reporter.note(f"Restoring {abbreviate(sorted(names))} from {archive.name}.")
        with self.workspace.staging() as staging:
            files = long_path(staging) / "files"
            for name in unpack(archive, files, reporter, names.__contains__):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (files / name).replace(self.folder / name)

    def _saved(self, index: _Index) -> "Unpacked":
        self.workspace.save_record(self.folder / _INDEX, index, FORMAT)
        return replace(self, _index=index)


def archives_by_folder(workspace: Workspace, dataset: str) -> dict[Path, Path]:
    """Return each archive that was unpacked for a dataset, by the folder of its files."""
    return {unpacked.folder: unpacked.archive for unpacked in Unpacked.all_of(workspace, dataset)}


def _unpackable(choices: Sequence[Archive]) -> list[Archive]:
    """Return the archives that can be unpacked here. Raise `InputError` if there is none."""
    others = [archive for archive in choices if not archive.name.endswith(".rar")]
    if len(others) < len(choices):
        try:
            check_unpacker(choices[0].name)
        except InputError:
            if not others:
                raise
            return others
    return list(choices)


@dataclass(frozen=True)
class Sources:
    """Finds a dataset's folders, and restores whatever was unpacked there and has changed."""

    workspace: Workspace
    dataset: str
    reporter: Reporter
    suspects: Container[Path] = ()  # files to read again, though they look unchanged

    @cached_property
    def _unpacked(self) -> list[Unpacked]:
        return Unpacked.all_of(self.workspace, self.dataset)

    def local(self, sources: Sequence[Path]) -> list[Path]:
        """Return the folders that the user's own folders and archives stand for."""
        folders = []
        for source in sources:
            if source.is_dir():
                folders += [source, *map(self._from_archive, self._archives_in(source))]
            elif is_video(source.name) and source.is_file():
                raise InputError(
                    f"{source} is one video. {option('source')} takes a folder of videos or an"
                    " archive. For a single video, see the commands `flow` and `predict`."
                )
            else:
                folders.append(self._from_archive(source))
        return list(dict.fromkeys(folders))

    def _archives_in(self, folder: Path) -> list[Path]:
        """Return the archives that a folder with no video holds, or else those it once held."""
        names = (path.name for path in walk_files(folder, self.workspace.root))
        if any(is_video(name) and not is_gif(name) for name in names):
            return []
        held = {p for p in folder.iterdir() if is_archive(p.name) and not is_hidden(p.name)}
        once_held = {done.archive for done in self._unpacked if done.archive.parent == folder}
        return sorted(held or once_held)

    def _from_archive(self, archive: Path) -> Path:
        """Return the folder of an archive's files, after unpacking those that it lacks."""
        known = [unpacked for unpacked in self._unpacked if unpacked.is_from(archive)]
        if known:
            unpacked = known[-1]
        elif archive.is_file():
            unpacked = Unpacked.make(self.workspace, self.dataset, archive, self.reporter)
        else:
            raise InputError(f"{archive} does not exist.")
        if spoiled := unpacked.spoiled(self.suspects):
            unpacked.restore(spoiled, archive, self.reporter)
        return unpacked.folder

    def downloaded(self, spec: Spec, mirrors: Sequence[str]) -> list[Path]:
        """Return a folder for each part of a published dataset, after fetching what is missing."""
        from actbench.datasets.download.mirrors import bytes_to_fetch, check_mirror, download

        for mirror in mirrors:
            check_mirror(mirror)
        downloads = self.workspace.downloads / self.dataset
        folders = {}
        wanted = {}
        needed = 0.0
        for part, choices in spec.downloads.items():
            archives = {downloads / archive.name: archive for archive in choices}
            done = [unpacked for unpacked in self._unpacked if unpacked.archive in archives]
            if done:
                folders[part] = done[-1].folder
                if not done[-1].spoiled(self.suspects):
                    continue
                choices = (archives[done[-1].archive],)
            wanted[part] = _unpackable(choices)
            needed += min(bytes_to_fetch(archive, downloads) for archive in wanted[part])
            if not done:
                needed += _UNPACKED_RATIO * max(archive.max_bytes for archive in choices)
        if wanted and needed > (free := shutil.disk_usage(self.workspace.root).free):
            raise InputError(
                f"Downloading and unpacking {spec.title} needs up to {decimal(int(needed))}, and"
                f" {self.workspace.root} has {decimal(free)} free."
                f" Free some, or change {option('home')}."
            )
        for part, usable in wanted.items():
            folders[part] = self._from_archive(download(usable, downloads, mirrors, self.reporter))
        return [folders[part] for part in spec.downloads]
