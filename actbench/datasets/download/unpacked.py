"""An archive's files in the workspace, with an index by which to restore any of them."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench._utils.records import file_stamp, hash_file, read_record, write_record
from actbench.datasets.download.archives import unpack
from actbench.datasets.manifest import Manifest
from actbench.errors import InputError, abbreviate
from actbench.workspace import Workspace, publish

FORMAT = 1
_INDEX = ".index.json"


@dataclass(frozen=True)
class _File:
    sha256: str
    stamp: tuple[int, int]


@dataclass(frozen=True)
class _Index:
    archive: Path
    content: _File  # of the archive
    files: dict[str, _File]


@dataclass(frozen=True)
class Unpacked:
    """The folder that one archive was unpacked to."""

    workspace: Workspace
    folder: Path
    _index: _Index

    @classmethod
    def all_of(cls, workspace: Workspace, dataset: str) -> list["Unpacked"]:
        """Return the unpacked archives of a dataset, with the latest last."""
        remedy = "Delete its folder and run `actbench prepare` again."
        paths = sorted(
            (workspace.unpacked / dataset).glob(f"*/{_INDEX}"), key=lambda p: file_stamp(p)[1]
        )
        return [cls(workspace, p.parent, read_record(p, _Index, FORMAT, remedy)) for p in paths]

    @classmethod
    def superseded(cls, workspace: Workspace, manifest: Manifest) -> list["Unpacked"]:
        """Return those of a dataset's unpacked archives that it is no longer read from."""
        every = cls.all_of(workspace, manifest.name)
        return [each for each in every if each.folder not in manifest.folders]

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
        content = _File(hash_file(archive), file_stamp(archive))
        folder = workspace.unpacked / dataset / content.sha256[:16]
        origin = workspace.portable(archive)
        for old in cls.all_of(workspace, dataset):
            if old.folder == folder:
                return old._saved(replace(old._index, archive=origin, content=content))
        with workspace.staging() as staging:
            hashes = unpack(archive, staging / "files", reporter)
            files = {
                name: _File(sha256, file_stamp(staging / "files" / name))
                for name, sha256 in hashes.items()
            }
            index = _Index(origin, content, files)
            write_record(staging / "files" / _INDEX, index, FORMAT)
            publish(staging / "files", folder)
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
        spoiled = set()
        restamped = {}
        for name, known in self._index.files.items():
            path = self.folder / name
            if not path.is_file():
                spoiled.add(name)
                continue
            stamp = file_stamp(path)
            if stamp != known.stamp or path in suspects:
                if hash_file(path) == known.sha256:
                    restamped[name] = replace(known, stamp=stamp)
                else:
                    spoiled.add(name)
        if restamped:
            self._saved(replace(self._index, files=self._index.files | restamped))
        return spoiled

    def restore(self, names: set[str], archive: Path, reporter: Reporter) -> None:
        """Unpack those files again, over any that are there."""
        if not archive.is_file():
            raise InputError(
                f"{abbreviate(sorted(names))} in {self.folder} must be restored from {archive},"
                " which has gone. Give that archive with --from."
            )
        reporter.note(f"Restoring {abbreviate(sorted(names))} from {archive.name}.")
        with self.workspace.staging() as staging:
            for name in unpack(archive, staging / "files", reporter, names.__contains__):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / "files" / name).replace(self.folder / name)

    def _saved(self, index: _Index) -> "Unpacked":
        self.workspace.save_record(self.folder / _INDEX, index, FORMAT)
        return replace(self, _index=index)
