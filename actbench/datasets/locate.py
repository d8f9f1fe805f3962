"""From a dataset's name and a user's options to its catalogue."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.datasets.catalogue import Catalogue
from actbench.datasets.manifest import Manifest, Origin, manifest_paths
from actbench.datasets.official import find_official
from actbench.datasets.own import find_own
from actbench.datasets.sources import Sources
from actbench.datasets.spec import load_spec, official_names
from actbench.errors import InputError, lookup
from actbench.workspace import Workspace


@dataclass(frozen=True)
class DatasetSource:
    """What the user said about where the videos are. The rest is as it was last time."""

    sources: Sequence[Path] = ()
    labels: Path | None = None
    download: bool = False
    mirrors: Sequence[str] = ()

    @property
    def as_before(self) -> bool:
        return not (self.sources or self.labels or self.download)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}(?<!\.)", name):
        raise InputError(
            f"A dataset's name is up to 64 letters, digits, '_', '-' and '.', not {name!r}."
            " Give folders with --from."
        )
    # As someone's own dataset it would get folds that ignore the official splits and groups.
    if name not in official_names() and (meant := re.sub(r"[._-]", "", name)) in official_names():
        raise InputError(f"Did you mean {meant!r}? If not, choose a name less like it.")


def _origin(given: DatasetSource, before: Manifest | None) -> Origin:
    if given.sources and given.download:
        raise InputError("Give --from or --download, not both.")
    last = before.origin if before and not given.download else Origin()
    sources = tuple(source.expanduser().resolve() for source in given.sources) or last.sources
    return Origin(sources, given.labels.expanduser().resolve() if given.labels else last.labels)


def locate(
    workspace: Workspace,
    name: str,
    given: DatasetSource,
    before: Manifest | None,
    suspects: Container[Path],
    reporter: Reporter,
) -> Catalogue:
    """Downloads, unpacks and restores files as needed."""
    if before and before.generated and given.as_before:
        from actbench.datasets.demo import generate_demo

        return generate_demo(workspace.root / "videos" / name)
    origin, sources = _origin(given, before), Sources(workspace, name, reporter, suspects)
    if name in official_names() and not (before and before.own):
        if origin.labels:
            raise InputError(f"{name} has official labels. For --labels, choose another name.")
        if origin.sources:
            folders = sources.local(origin.sources)
        else:
            folders = sources.downloaded(load_spec(name), given.mirrors)
        return replace(find_official(name, folders, workspace.root), origin=origin)
    if not origin.sources:
        try:
            lookup(dict.fromkeys([*official_names(), *manifest_paths(workspace)]), name, "dataset")
        except InputError as error:
            raise InputError(f"{error} For your own videos, add --from DIR.") from error
        raise InputError(f"{name} cannot be downloaded. Say where its videos are, with --from DIR.")
    if origin.labels and given.sources and not given.labels:
        reporter.note(f"Using the labels in {origin.labels}, as last time.")
    folders = sources.local(origin.sources)
    return replace(find_own(name, folders, origin.labels, workspace.root, reporter), origin=origin)
