"""From what a user names, or from the mirrors, to folders that hold a dataset's files."""

import shutil
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rich.filesize import decimal

from actbench._utils.progress import Reporter
from actbench.datasets.archives import is_archive
from actbench.datasets.files import is_hidden, is_video, walk_files
from actbench.datasets.rar import check_unpacker
from actbench.datasets.spec import Archive, Spec
from actbench.datasets.unpacked import Unpacked
from actbench.errors import InputError
from actbench.workspace import Workspace

_UNPACKED_RATIO = 1.1  # video hardly compresses


def _unpackable(choices: Sequence[Archive]) -> list[Archive]:
    try:
        for archive in choices:
            if archive.name.endswith(".rar"):
                check_unpacker(archive.name)
    except InputError:
        if not (choices := [each for each in choices if not each.name.endswith(".rar")]):
            raise
    return list(choices)


@dataclass(frozen=True)
class Sources:
    """Each method returns folders, after restoring whatever was unpacked there and has changed."""

    workspace: Workspace
    dataset: str
    reporter: Reporter
    suspects: Container[Path] = ()  # files to read again, though they look unchanged

    @cached_property
    def _unpacked(self) -> list[Unpacked]:
        return Unpacked.all_of(self.workspace, self.dataset)

    def local(self, sources: Sequence[Path]) -> list[Path]:
        folders = []
        for source in sources:
            if source.is_dir():
                folders += [source, *map(self._from_archive, self._archives_in(source))]
            else:
                folders.append(self._from_archive(source))
        return list(dict.fromkeys(folders))

    def _archives_in(self, folder: Path) -> list[Path]:
        """A folder with no video stands for its archives too, and for those that it once held."""
        if any(is_video(path.name) for path in walk_files(folder, self.workspace.root)):
            return []
        held = {p for p in folder.iterdir() if is_archive(p.name) and not is_hidden(p.name)}
        return sorted(
            held or {each.archive for each in self._unpacked if each.archive.parent == folder}
        )

    def _from_archive(self, archive: Path) -> Path:
        known = [each for each in self._unpacked if each.is_from(archive)]
        if not known and not archive.is_file():
            raise InputError(f"{archive} does not exist.")
        unpacked = known[-1] if known else self._make(archive)
        if spoiled := unpacked.spoiled(self.suspects):
            unpacked.restore(spoiled, archive, self.reporter)
        return unpacked.folder

    def _make(self, archive: Path) -> Unpacked:
        return Unpacked.make(self.workspace, self.dataset, archive, self.reporter)

    def downloaded(self, spec: Spec, mirrors: Sequence[str]) -> list[Path]:
        from actbench.datasets.download import bytes_to_fetch, check_mirror, download

        for mirror in mirrors:
            check_mirror(mirror)
        downloads = self.workspace.downloads / self.dataset
        folders, wanted, needed = {}, {}, 0.0
        for part, choices in spec.downloads.items():
            archives = {downloads / each.name: each for each in choices}
            if done := [each for each in self._unpacked if each.archive in archives]:
                folders[part] = done[-1].folder
                if not done[-1].spoiled(self.suspects):
                    continue
                choices = (archives[done[-1].archive],)
            wanted[part] = _unpackable(choices)
            needed += min(bytes_to_fetch(each, downloads) for each in wanted[part])
            needed += 0 if done else _UNPACKED_RATIO * max(each.max_bytes for each in choices)
        if wanted and needed > (free := shutil.disk_usage(self.workspace.root).free):
            raise InputError(
                f"Downloading and unpacking {spec.title} needs up to {decimal(int(needed))}, and"
                f" {self.workspace.root} has {decimal(free)} free. Free some, or change --home."
            )
        for part, usable in wanted.items():
            folders[part] = self._from_archive(download(usable, downloads, mirrors, self.reporter))
        return [folders[part] for part in spec.downloads]
