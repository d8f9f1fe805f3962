"""Turns a dataset's name and a user's options into its catalogue."""

import re
from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.cache.video import moved_text
from actbench.datasets.catalogue import Catalogue, Lists
from actbench.datasets.download.sources import Sources, Unpacked
from actbench.datasets.manifest import Manifest, Origin, manifest_paths
from actbench.datasets.official import find_official
from actbench.datasets.own import find_own
from actbench.datasets.spec import load_spec, official_names
from actbench.errors import InputError, abbreviate, lookup, option
from actbench.migrations.labels import FORMAT_1_COLUMNS, ClipLabels, changed_roles
from actbench.readers.labels.formats import labels_inside
from actbench.readers.labels.listing import ROLES, Folders
from actbench.readers.roles import IGNORE, Roles, map_option
from actbench.readers.table import WORKBOOK_SUFFIXES
from actbench.workspace import Workspace


@dataclass(frozen=True)
class DatasetSource:
    """What the user said about where the videos are. The rest is as it was last time."""

    sources: Sequence[Path] = ()
    labels: Sequence[Path] = ()
    download: bool = False
    mirrors: Sequence[str] = ()
    mapping: Sequence[str] = ()  # each as NAME=ROLE
    classes: Path | None = None

    @property
    def as_before(self) -> bool:
        """Whether it names no files, so that the last ones are meant."""
        return not (self.sources or self.labels or self.download)


def check_name(name: str) -> None:
    """Raise unless the name can be a dataset's."""
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}(?<!\.)", name):
        raise InputError(
            f"A dataset's name is up to 64 letters, digits, '_', '-' and '.', not {name!r}."
            f" Give folders with {option('source')}."
        )
    # As someone's own dataset it would get folds that ignore the official splits and groups.
    meant = re.sub(r"[._-]", "", name)
    if name not in official_names() and meant in official_names():
        raise InputError(f"Did you mean {meant!r}? If not, choose a name less like it.")


def _absolute(path: Path) -> Path:
    """Return a file's whole path. A link keeps its own name, which may say `train` or `test`."""
    return path.expanduser().parent.resolve() / path.name


def _followed(path: Path, old_sources: Sequence[Path], sources: Sequence[Path]) -> Path:
    """Return where a file is now, if it has gone with the folder that it was in or beside."""
    if path.exists() or len(old_sources) != len(sources):
        return path
    for old, new in zip(old_sources, sources, strict=True):
        for was, now in ((old, new), (old.parent, new.parent)):
            if path.is_relative_to(was) and (now / path.relative_to(was)).exists():
                return now / path.relative_to(was)
    return path


def _check_not_moved(workspace: Workspace, before: Manifest) -> None:
    """Raise an InputError if a folder that the user gave has gone. An archive may have."""
    once_held_archives = {archive.parent for archive in _archives(workspace, before.name).values()}
    for folder in sorted(
        set(before.folders).intersection(before.origin.sources) - once_held_archives
    ):
        if not (folder.is_dir() and any(folder.iterdir())):
            raise InputError(moved_text(before.name, folder))


def _origin(given: DatasetSource, before: Manifest | None) -> Origin:
    if given.sources and given.download:
        raise InputError(f"Give {option('source')} or {option('download', True)}, not both.")
    last = before.origin if before and not given.download else Origin()
    sources = tuple(source.expanduser().resolve() for source in given.sources)
    labels = tuple(dict.fromkeys(map(_absolute, given.labels)))
    origin = Origin(sources or last.sources, mapping=last.mapping)
    if labels:
        is_same = set(labels) == set(last.label_files)
    elif last.labels_found:  # they are looked for again
        is_same = origin.sources == last.sources
    else:
        labels = tuple(_followed(path, last.sources, sources) for path in last.label_files)
        is_same = True
    last_classes = last.classes and _followed(last.classes, last.sources, sources)
    if not is_same:
        last_classes = None
    return origin.with_labels(labels, _absolute(given.classes) if given.classes else last_classes)


def _with_labels_inside(
    origin: Origin, folders: Folders, before: Manifest | None, roles: Roles, reporter: Reporter
) -> Origin:
    """Return the origin with the labels that came with its videos, if it has no others."""
    files, classes = ([], None) if origin.labels else labels_inside(folders, roles)
    if not files:
        return origin
    names = abbreviate(map(str, files))
    if before and before.origin.sources == origin.sources and not before.origin.labels:
        reporter.note(
            f"The folders give the classes, as last time. For {names}, use {option('labels')}."
        )
        return origin
    reporter.note(f"Using the labels in {names}.")
    return replace(origin.with_labels(files, origin.classes or classes), labels_found=True)


def _archives(workspace: Workspace, name: str) -> dict[Path, Path]:
    return {unpacked.folder: unpacked.archive for unpacked in Unpacked.all_of(workspace, name)}


def _in_stored_order(catalogue: Catalogue, before: Manifest, reporter: Reporter) -> Catalogue:
    """Keep the order of unchanged classes, as the dataset's digest and its runs depend on it."""
    classes = catalogue.lists.classes
    if classes == before.classes or set(classes) != set(before.classes):
        return catalogue
    reporter.note(
        f"The classes keep the order that its runs have: {abbreviate(before.classes, 5)}."
        " To sort them as numbers, prepare the videos under a new name, which reuses the cache."
    )
    return replace(catalogue, lists=replace(catalogue.lists, classes=before.classes))


def _is_unedited(before: Manifest, origin: Origin, folders: Folders, given: DatasetSource) -> bool:
    """Return whether the labels, their bytes, the folders and the mapping are as last time."""
    is_same_request = origin == before.origin and tuple(folders.paths) == before.folders
    if not is_same_request or given.mapping or not origin.labels:
        return False
    return before.labels_sha256 is not None and before.labels_sha256 == origin.labels_sha256()


def _can_skip_workbook(manifest: Manifest) -> bool:
    """Return whether an unedited workbook says nothing that its manifest lacks.

    This spares an idle `prepare` from loading pandas, which text files never need.
    """
    paths = filter(None, (*manifest.origin.label_files, manifest.origin.classes))
    has_workbook = any(path.suffix.lower() in WORKBOOK_SUFFIXES for path in paths)
    is_whole = not manifest.absent and not manifest.excluded
    return has_workbook and is_whole and all(video.path.exists() for video in manifest.videos)


def _stored_catalogue(manifest: Manifest) -> Catalogue:
    """Return what the labels said of a dataset's videos when it was prepared."""
    videos = manifest.videos
    groups_given = manifest.group_source == "given"
    labels = {video.id: manifest.classes[video.label] for video in videos}
    lists = Lists(
        manifest.classes,
        groups={video.id: video.group if groups_given else video.id for video in videos},
        splits=manifest.splits if manifest.split_given else (),
        slashed_classes={video_id: label for video_id, label in labels.items() if "/" in label},
    )
    segments = {video.id: video.reading.segment for video in videos if video.reading.segment}
    return Catalogue(
        manifest.name,
        lists,
        {video.id: video.path for video in videos},
        manifest.folders,
        manifest.origin,
        own=True,
        groups_given=groups_given,
        group_column=manifest.group_column,
        segments=segments,
        places={video_id: video_id for video_id in segments},
    )


def _by_clip(catalogue: Catalogue) -> dict[Hashable, ClipLabels]:
    """Return what a catalogue says of each clip, by its file and segment, as ids hold classes."""
    lists = catalogue.lists
    sides = defaultdict(list)
    for number, split in enumerate(lists.splits):
        for side, ids in enumerate((split.train, split.validation, split.test)):
            for video_id in ids:
                sides[video_id].append((number, side))
    return {
        (path, catalogue.segments.get(video_id)): ClipLabels(
            label=lists.class_of(video_id),
            group=lists.groups[video_id] if catalogue.groups_given else None,
            split=sides[video_id],
        )
        for video_id, path in catalogue.paths.items()
    }


def _check_same_meaning(manifest: Manifest, catalogue: Catalogue) -> None:
    """Raise if unedited labels would now give the same clips other classes, groups or sides."""
    stored = _by_clip(_stored_catalogue(manifest))
    now = _by_clip(catalogue)
    has_same_clips = stored.keys() <= now.keys() and len(now) == len(manifest.every_video)
    changed = changed_roles(stored, now) if has_same_clips else []
    if not changed:
        return
    remedy = map_option("COLUMN", changed[0])
    if changed == ["group"] and manifest.group_column:
        remedy = map_option(manifest.group_column, "group")
    elif changed == ["group"] and manifest.group_source != "given":
        remedy = map_option(catalogue.group_column or "COLUMN", IGNORE)
    raise InputError(
        f"The labels of {manifest.name} are as they were, but their headings now give its videos"
        f" another {' and '.join(changed)} than it was prepared with. To keep it as it is, give"
        f" {remedy}. Or prepare the videos under a new name, which reuses the cache."
    )


def _locate_own(
    workspace: Workspace,
    name: str,
    given: DatasetSource,
    before: Manifest | None,
    sources: Sources,
    reporter: Reporter,
) -> Catalogue:
    origin = _origin(given, before)
    if not origin.sources:
        try:
            lookup(dict.fromkeys([*official_names(), *manifest_paths(workspace)]), name, "dataset")
        except InputError as error:
            raise InputError(
                f"{error} For your own videos, add {option('source', 'DIR')}."
            ) from error
        raise InputError(
            f"{name} cannot be downloaded. Say where its videos are, with"
            f" {option('source', 'DIR')}."
        )
    labels = abbreviate(map(str, origin.label_files))
    if labels and given.sources and not given.labels:
        reporter.note(f"Using the labels in {labels}, as last time.")
    roles = Roles(given.mapping, ROLES, remembered=origin.mapping)
    folders = Folders(sources.local(origin.sources), workspace.root, _archives(workspace, name))
    origin = _with_labels_inside(origin, folders, before, roles, reporter)
    unedited = before if before and _is_unedited(before, origin, folders, given) else None
    if unedited and _can_skip_workbook(unedited):
        reporter.note(f"The labels in {labels} have not changed.")
        return _stored_catalogue(unedited)
    catalogue = find_own(
        name, folders, origin.label_files, reporter, classes=origin.classes, roles=roles
    )
    if unedited:
        _check_same_meaning(unedited, catalogue)
    kept = dict(entry.rsplit("=", 1) for entry in roles.used if entry in origin.mapping)
    if kept:
        reporter.note(f"Using {option('mapping', kept)}, as last time.")
    if before and not origin.classes:
        catalogue = _in_stored_order(catalogue, before, reporter)
    return replace(catalogue, origin=replace(origin, mapping=roles.used))


def locate(
    workspace: Workspace,
    name: str,
    given: DatasetSource,
    before: Manifest | None,
    suspects: Container[Path],
    reporter: Reporter,
) -> Catalogue:
    """Return a dataset's catalogue, after downloading, unpacking and restoring files as needed."""
    is_generated = before is not None and before.generated and given.as_before
    is_official = name in official_names() and not (before and before.own)
    if before and not given.sources and not given.download:
        _check_not_moved(workspace, before)
    sources = Sources(workspace, name, reporter, suspects)
    if not is_generated and not is_official:
        return _locate_own(workspace, name, given, before, sources, reporter)
    if given.mapping:
        raise InputError(f"{name} has its own labels and splits, so leave out {option('mapping')}.")
    if is_generated:
        from actbench.datasets.demo import demo_in

        return demo_in(workspace)
    origin = _origin(given, before)
    if origin.labels or origin.classes:
        own_file = option("labels" if origin.labels else "classes")
        raise InputError(f"{name} has official labels. For {own_file}, choose another name.")
    if origin.sources:
        folders = sources.local(origin.sources)
    else:
        folders = sources.downloaded(load_spec(name), given.mirrors)
    return replace(find_official(name, folders, workspace.root), origin=origin)


def read_again(workspace: Workspace, manifest: Manifest) -> Catalogue:
    """Return what a user's own dataset's files say now. It prints and writes nothing."""
    return find_own(
        manifest.name,
        Folders(manifest.folders, workspace.root, _archives(workspace, manifest.name)),
        manifest.origin.label_files,
        Reporter(),
        classes=manifest.origin.classes,
        roles=Roles((), ROLES, remembered=manifest.origin.mapping),
        only=FORMAT_1_COLUMNS if manifest.labels_sha256 is None else None,
    )
