"""What takes up the disk, and freeing what can be made again."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from actbench._utils.progress import Reporter
from actbench.cache.store import Cache
from actbench.datasets.manifest import Manifest, find_manifest, manifest_paths, open_manifest
from actbench.errors import InputError, lookup
from actbench.flow.encodings import ENCODINGS, get_encoding
from actbench.flow.presets import DEFAULT_PRESET, NO_FLOW, PRESETS
from actbench.representations.flow import Encoded, Flow
from actbench.representations.imported import imported_flows, record_path
from actbench.workspace import Workspace

CHECKPOINTS, DOWNLOADS, UNUSED = "checkpoints", "downloads", "unused"
_KINDS = {"flow": "flow from another release", "imported": "imported flow", "count": "frame counts"}


def size_on_disk(path: Path) -> int:
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):  # another command is at work
                total += Path(folder, name).lstat().st_size
    return total


def _known_keys() -> dict[str, str]:
    flows = {name: Flow(preset) for name, preset in PRESETS.items()}
    return {flow.key: f"{name} flow" for name, flow in flows.items()} | {
        Encoded(flow, get_encoding(encoding)).key: f"{encoding} encoding of {name} flow"
        for name, flow in flows.items()
        for encoding in ENCODINGS
    }


def _manifests(workspace: Workspace) -> list[Manifest]:
    return [m for name in manifest_paths(workspace) if (m := find_manifest(workspace, name))]


@dataclass(frozen=True)
class Usage:
    name: str
    summary: str
    datasets: tuple[str, ...]
    size_bytes: int


def disk_usage(workspace: Workspace) -> list[Usage]:
    cache, summaries, owners = Cache(workspace), _known_keys(), defaultdict(set)
    for manifest in _manifests(workspace):
        for video in manifest.videos:
            owners[video.sha256].add(manifest.name)
    usages, unused = [], 0
    for key in cache.stored_keys():
        sizes: dict[tuple[str, ...], int] = defaultdict(int)
        for sha256, path in cache.arrays(key).items():
            sizes[tuple(sorted(owners.get(sha256, ())))] += size_on_disk(path)
        unused += sizes.pop((), 0)
        summary = summaries.get(key) or _KINDS.get(key.rpartition("-")[0], "a method's input")
        usages += [Usage(key, summary, names, size) for names, size in sorted(sizes.items())]
    usages.append(Usage(UNUSED, "cached for videos in no dataset", (), unused))
    for name, folder, summary in (
        (DOWNLOADS, workspace.downloads, "archives, kept for repairs"),
        (CHECKPOINTS, workspace.checkpoints, "unfinished training"),
        ("", workspace.unpacked, "unpacked videos"),
        ("", workspace.runs, "runs and models"),
    ):
        usages += [
            Usage(name, summary, (p.name,), size_on_disk(p)) for p in sorted(folder.glob("[!.]*"))
        ]
    return [usage for usage in usages if usage.size_bytes]


def _choose_keys(cache: Cache, name: str, contents: set[str]) -> list[str]:
    """A key, a preset for its flow, or a representation's name for all of that name."""
    choices: dict[str, list[str]] = defaultdict(list, {CHECKPOINTS: [], DOWNLOADS: [], UNUSED: []})
    presets = {Flow(preset).key: name for name, preset in PRESETS.items()}
    for key in cache.stored_keys():
        if not contents.isdisjoint(cache.arrays(key)):
            for alias in {key, key.rpartition("-")[0], presets.get(key, key)}:
                choices[alias].append(key)
    keys = lookup(choices, name, "thing to clean")
    if name in ("flow", "imported") and len(keys) > 1:
        several = ", ".join(presets.get(key, key) for key in keys)
        raise InputError(f"Flow is slow to make again, so name the one to clean: {several}.")
    return keys


def _without(manifest: Manifest, keys: Sequence[str]) -> Manifest:
    flow = Flow(PRESETS[DEFAULT_PRESET if manifest.preset == NO_FLOW else manifest.preset])
    return replace(
        manifest,
        flows=(flows := tuple(n for n in manifest.flows if Flow(PRESETS[n]).key not in keys)),
        preset=flows[-1] if flows and flow.key in keys else manifest.preset,
        encodings=tuple(
            name
            for name in manifest.encodings
            if not {flow.key, Encoded(flow, get_encoding(name)).key}.intersection(keys)
        ),
    )


def _remove(path: Path) -> int:
    size = size_on_disk(path)
    if path.exists():
        shutil.rmtree(path)
    return size


def _remove_arrays(cache: Cache, key: str, contents: set[str]) -> int:
    arrays = cache.arrays(key)
    freed = sum(_remove(arrays[sha256]) for sha256 in contents.intersection(arrays))
    for folder in [*{path.parent for path in arrays.values()}, cache.workspace.cache / key]:
        with suppress(OSError):  # it is not empty
            folder.rmdir()
    return freed


def _clean_unused(cache: Cache) -> int:
    used = {video.sha256 for each in _manifests(cache.workspace) for video in each.every_video}
    return sum(
        _remove_arrays(cache, key, set(cache.arrays(key)) - used) for key in cache.stored_keys()
    )


def _clean_keys(cache: Cache, manifest: Manifest, keys: Sequence[str], reporter: Reporter) -> int:
    others = [each for each in _manifests(cache.workspace) if each.name != manifest.name]
    freed = 0
    for key in keys:
        contents = {video.sha256 for video in manifest.videos}
        for other in others:
            needs_it = any(Flow(PRESETS[name]).key == key for name in other.flows)
            if needs_it and (shared := contents & {video.sha256 for video in other.videos}):
                reporter.note(
                    f"Keeping the flow of {len(shared):,} videos that {other.name} has too."
                )
                contents -= shared
        freed += _remove_arrays(cache, key, contents)
    for name, flow in imported_flows(cache.workspace, manifest.name).items():
        if flow.key in keys:
            record_path(cache.workspace, manifest.name, name).unlink()
    # Last, since a full disk has no room for it until then.
    _without(manifest, keys).save(cache.workspace)
    return freed


def clean(
    workspace: Workspace, names: Sequence[str], dataset: str | None, reporter: Reporter
) -> int:
    """Delete cached representations, archives or checkpoints, and return the bytes freed."""
    cache, freed, wanted = Cache(workspace), 0, set(names)
    with ExitStack() as locks:
        for name in manifest_paths(workspace):
            locks.enter_context(workspace.changing(name, reporter))
        if representations := wanted - {CHECKPOINTS, DOWNLOADS, UNUSED}:
            manifest = open_manifest(workspace, dataset)
            contents = {video.sha256 for video in manifest.videos}
            keys = {key for name in representations for key in _choose_keys(cache, name, contents)}
            freed += _clean_keys(cache, manifest, sorted(keys), reporter)
        if UNUSED in wanted:
            freed += _clean_unused(cache)
    for kind in sorted(wanted & {CHECKPOINTS, DOWNLOADS}):
        folders = {path.name: path for path in (workspace.root / kind).glob("[!.]*")}
        for name in [dataset.lower()] if dataset else folders:
            folder = lookup(folders, name, f"dataset with {kind}")
            with workspace.changing(name, reporter):
                freed += _remove(folder)
    return freed
