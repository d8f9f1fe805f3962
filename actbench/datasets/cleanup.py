"""What takes up the disk, and freeing what can be made again."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.progress import Reporter, pluralise
from actbench.cache.staleness import DEPENDENCIES
from actbench.datasets.inventory import Inventory, Listing, encoding_keys, flow_keys, kind_of
from actbench.datasets.manifest import Manifest, choose_dataset
from actbench.datasets.spec import official_names
from actbench.errors import InputError, abbreviate, lookup
from actbench.representations.imported import record_path
from actbench.workspace import Workspace

CHECKPOINTS = "checkpoints"
DOWNLOADS = "downloads"
UNUSED = "unused"

_MAX_NAMED = 10
_SUMMARY_OF_KIND = {
    "flow": "flow of another estimator or release",
    "imported": "imported flow",
    "count": "frame counts",
    "signature": "tiny frames, to find source groups",
}


def size_on_disk(path: Path) -> int:
    """Return the bytes in a file, or in all the files below a folder."""
    files: Iterable[Path] = [path]
    if path.is_dir():
        files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    total = 0
    for file in files:
        with suppress(FileNotFoundError):  # another command is at work
            total += file.lstat().st_size
    return total


@dataclass(frozen=True)
class Usage:
    """One row of the disk table."""

    name: str  # what `clean` calls it, or empty if it is never cleaned
    summary: str
    datasets: tuple[str, ...]
    size_bytes: int


def _cache_usage(inventory: Inventory) -> Iterator[Usage]:
    summaries = {key: f"{name} flow" for key, name in inventory.flow_names.items()}
    for manifest in inventory.manifests.values():
        for (name, encoding), key in encoding_keys(manifest).items():
            summaries[key] = f"{encoding} encoding of {name} flow"
    for key, arrays in inventory.arrays.items():
        sizes = Counter[tuple[str, ...]]()
        for array in arrays:
            if array not in inventory.unused_arrays:
                sizes[tuple(sorted(inventory.owners(array)))] += size_on_disk(array)
        summary = summaries.get(key) or _SUMMARY_OF_KIND.get(kind_of(key), "a method's input")
        for datasets, size in sorted(sizes.items()):
            yield Usage(key, summary, datasets, size)
    unused_bytes = sum(map(size_on_disk, inventory.unused_arrays))
    yield Usage(UNUSED, "cached for no dataset, or for a finished run", (), unused_bytes)


def _usage_by_dataset(name: str, summary: str, paths: Iterable[Path]) -> list[Usage]:
    """Return a row for each dataset, given paths that lie in folders named for their datasets."""
    sizes = Counter[str]()
    for path in paths:
        sizes[path.parent.name] += size_on_disk(path)
    return [Usage(name, summary, (dataset,), size) for dataset, size in sorted(sizes.items())]


def disk_usage(workspace: Workspace) -> list[Usage]:
    """Return the size of everything that actbench wrote in a workspace."""
    inventory = Inventory(workspace)
    unpacked = (index.parent for index in workspace.unpacked.glob("*/*/.index.json"))
    superseded = [each.folder for each in inventory.superseded]
    unpacked = (folder for folder in unpacked if folder not in superseded)
    runs = (record.parent for record in workspace.runs.glob("*/*/run.json"))
    usages = [
        *_cache_usage(inventory),
        *_usage_by_dataset(DOWNLOADS, "archives, kept for repairs", inventory.downloads.written),
        *_usage_by_dataset(CHECKPOINTS, "unfinished training", inventory.checkpoints.written),
        *_usage_by_dataset(UNUSED, "unpacked from an earlier archive", superseded),
        *_usage_by_dataset("", "unpacked videos", unpacked),
        *_usage_by_dataset("", "runs and models", runs),
    ]
    return [usage for usage in usages if usage.size_bytes]


def _choose_datasets(inventory: Inventory, datasets: Sequence[str]) -> set[str]:
    """Return the prepared datasets that were named, or else the only one."""
    workspace = inventory.workspace
    if not inventory.manifests:
        raise InputError(f"No dataset is prepared in {workspace.root}. Check --home.")
    prepared = {name: workspace.datasets / f"{name}.json" for name in inventory.manifests}
    if not datasets:
        return {choose_dataset(prepared, None, "prepared dataset")}
    return {choose_dataset(prepared, name, "prepared dataset") for name in datasets}


def _choose_keys(inventory: Inventory, name: str, datasets: set[str]) -> list[str]:
    """Return the keys that a name stands for: a key, a flow preset, or a representation's name."""
    choices: dict[str, list[str]] = defaultdict(list, {CHECKPOINTS: [], DOWNLOADS: [], UNUSED: []})
    for key, arrays in inventory.arrays.items():
        if any(inventory.owners(array) & datasets for array in arrays):
            for alias in {key, kind_of(key), inventory.flow_names.get(key, key)}:
                choices[alias].append(key)
    keys = lookup(choices, name, "thing to clean")
    if name in ("flow", "imported") and len(keys) > 1:
        several = ", ".join(inventory.flow_names.get(key, key) for key in keys)
        raise InputError(f"Flow is slow to make again, so name the one to clean: {several}.")
    return keys


def _unshared_arrays(
    inventory: Inventory, keys: Collection[str], datasets: set[str], reporter: Reporter
) -> Iterator[Path]:
    """Yield the datasets' arrays under those keys, except those that another dataset uses."""
    others = inventory.manifests.keys() - datasets
    unneeded = {name: inventory.unneeded_keys(name) for name in others}
    for key in sorted(keys):
        kept = Counter[str]()
        for array in inventory.arrays[key]:
            owners = inventory.owners(array)
            if owners.isdisjoint(datasets):
                continue
            users = [name for name in owners - datasets if key not in unneeded[name]]
            kept.update(users)
            if not users:
                yield array
        for name, count in sorted(kept.items()):
            flow = inventory.flow_names.get(key, key)
            reporter.note(
                f"Keeping {flow} for {pluralise(count, 'video')} that {name}"
                f" has too. Add --dataset {name} to clean it for both."
            )


def _files_of(inventory: Inventory, listing: Listing, datasets: Sequence[str]) -> list[Path]:
    """Return the checkpoints or downloads of the named datasets, or else of all."""
    if not datasets:
        return listing.written
    with_files = (path.parent.name for path in listing.written)
    known = dict.fromkeys([*inventory.manifests, *official_names(), *with_files])
    for name in datasets:
        lookup(known, name, "dataset")
    return [path for path in listing.written if path.parent.name in datasets]


def _delete(path: Path) -> int:
    """Delete a file or an array. Return the bytes freed."""
    size = size_on_disk(path)
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    return size


def _remove_if_empty(workspace: Workspace, emptied: Path) -> None:
    """Remove a folder and those above it that hold nothing, or only what its arrays depended on."""
    relative = emptied.relative_to(workspace.root)
    with suppress(OSError):  # the first folder that is not empty ends it
        for folder in (relative, *relative.parents)[:-2]:
            if [child.name for child in (workspace.root / folder).iterdir()] == [DEPENDENCIES]:
                shutil.rmtree(workspace.root / folder / DEPENDENCIES)
            (workspace.root / folder).rmdir()


def _without(manifest: Manifest, keys: Collection[str]) -> Manifest:
    """Return the manifest without the flows and encodings that have those keys."""
    known = flow_keys(manifest)
    flows = tuple(name for name in manifest.flows if known[name] not in keys)
    pending = tuple(name for name in manifest.pending_flows if known[name] not in keys)
    manifest = replace(manifest, flows=flows, pending_flows=pending)
    if known.get(manifest.preset) in keys:
        preset = flows[-1] if flows else manifest.preset
        return replace(manifest, preset=preset, encodings=())
    encoded = encoding_keys(manifest)
    encodings = tuple(
        name for name in manifest.encodings if encoded.get((manifest.preset, name)) not in keys
    )
    return replace(manifest, encodings=encodings)


def _forget(inventory: Inventory, dataset: str, keys: Collection[str]) -> None:
    """Take the cleaned keys out of a dataset's records."""
    workspace = inventory.workspace
    for name, key in inventory.imports[dataset].items():
        if key in keys:
            record_path(workspace, dataset, name).unlink()
    manifest = _without(inventory.manifests[dataset], keys)
    if manifest != inventory.manifests[dataset]:
        manifest.save(workspace)


def _note_others(workspace: Workspace, listing: Listing, reporter: Reporter) -> None:
    """Name what `clean` leaves in a folder."""
    links = [path for path in listing.others if path.is_symlink()]
    files = [path for path in listing.others if not path.is_symlink()]
    for paths, what in (
        (files, "what a dataset is read from, or actbench has no record of writing"),
        (links, "links, and all that lies behind them"),
    ):
        if paths:
            names = (str(path.relative_to(workspace.root)) for path in sorted(paths))
            reporter.note(f"Leaving {what}: {abbreviate(names, _MAX_NAMED)}.")


def clean(
    workspace: Workspace, names: Sequence[str], datasets: Sequence[str], reporter: Reporter
) -> int:
    """Delete cached representations, downloads or checkpoints, and return the bytes freed.

    It waits for running commands, and checks every name before it deletes anything. With no
    `datasets`, a representation is the only dataset's, and the rest is that of all datasets.
    """
    if not workspace.root.is_dir():
        raise InputError(f"There is no workspace at {workspace.root}. Check --home.")
    datasets = [name.lower() for name in datasets]
    representations = sorted(set(names) - {CHECKPOINTS, DOWNLOADS, UNUSED})
    with workspace.exclusive(reporter):
        inventory = Inventory(workspace)
        doomed: list[Path] = []
        keys: set[str] = set()
        chosen: set[str] = set()
        if representations or UNUSED in names:
            _note_others(workspace, inventory.cache, reporter)
        if representations:
            chosen = _choose_datasets(inventory, datasets)
            for name in representations:
                keys.update(_choose_keys(inventory, name, chosen))
            doomed += _unshared_arrays(inventory, keys, chosen, reporter)
        if UNUSED in names:
            doomed += sorted(inventory.unused_arrays.difference(doomed))
            doomed += [path for each in inventory.superseded for path in each.files]
        if CHECKPOINTS in names:
            doomed += _files_of(inventory, inventory.checkpoints, datasets)
            _note_others(workspace, inventory.checkpoints, reporter)
        if DOWNLOADS in names:
            doomed += _files_of(inventory, inventory.downloads, datasets)
            _note_others(workspace, inventory.downloads, reporter)
        freed = sum(map(_delete, doomed))
        for folder in {path.parent for path in doomed}:
            _remove_if_empty(workspace, folder)
        # Last, since a full disk has no room for a record until then.
        for dataset in chosen:
            _forget(inventory, dataset, keys)
    return freed
