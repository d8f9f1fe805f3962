"""From what a user names, or from the mirrors, to folders that hold a dataset's files."""

import shutil
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rich.filesize import decimal

from actbench._utils.progress import Reporter
from actbench.datasets.download.archives import is_archive
from actbench.datasets.download.rar import check_unpacker
from actbench.datasets.download.unpacked import Unpacked
from actbench.datasets.spec import Archive, Spec
from actbench.errors import InputError
from actbench.readers.files import is_gif, is_hidden, is_video, walk_files
from actbench.workspace import Workspace

_UNPACKED_RATIO = 1.1  # video hardly compresses


def _unpackable(choices: Sequence[Archive]) -> list[Archive]:
    """Return the archives that can be unpacked here. Raise `InputError` if there is none."""
    others = [each for each in choices if not each.name.endswith(".rar")]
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
                    f"{source} is one video. --from takes a folder of videos or an archive."
                    " For a single video, see `actbench flow` and `actbench predict`."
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
        once_held = {each.archive for each in self._unpacked if each.archive.parent == folder}
        return sorted(held or once_held)

    def _from_archive(self, archive: Path) -> Path:
        """Return the folder of an archive's files, after unpacking those that it lacks."""
        known = [each for each in self._unpacked if each.is_from(archive)]
        if not known and not archive.is_file():
            raise InputError(f"{archive} does not exist.")
        unpacked = known[-1] if known else self._make(archive)
        spoiled = unpacked.spoiled(self.suspects)
        if spoiled:
            unpacked.restore(spoiled, archive, self.reporter)
        return unpacked.folder

    def _make(self, archive: Path) -> Unpacked:
        return Unpacked.make(self.workspace, self.dataset, archive, self.reporter)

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
            archives = {downloads / each.name: each for each in choices}
            done = [each for each in self._unpacked if each.archive in archives]
            if done:
                folders[part] = done[-1].folder
                if not done[-1].spoiled(self.suspects):
                    continue
                choices = (archives[done[-1].archive],)
            wanted[part] = _unpackable(choices)
            needed += min(bytes_to_fetch(each, downloads) for each in wanted[part])
            if not done:
                needed += _UNPACKED_RATIO * max(each.max_bytes for each in choices)
        if wanted:
            self._check_disk(spec, int(needed))
        for part, usable in wanted.items():
            folders[part] = self._from_archive(download(usable, downloads, mirrors, self.reporter))
        return [folders[part] for part in spec.downloads]

    def _check_disk(self, spec: Spec, needed_bytes: int) -> None:
        free = shutil.disk_usage(self.workspace.root).free
        if needed_bytes > free:
            raise InputError(
                f"Downloading and unpacking {spec.title} needs up to {decimal(needed_bytes)}, and"
                f" {self.workspace.root} has {decimal(free)} free. Free some, or change --home."
            )
