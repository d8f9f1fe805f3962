"""Tells the files that actbench wrote from all else in a workspace, and which datasets use them.

A workspace may be a project's folder with a cache/ or checkpoints/ of its own. So a file counts
as actbench's only by its whole path, in which there is a digest, or by a record that names it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from actbench.cache.leftovers import vector_keys
from actbench.cache.store import Cache
from actbench.datasets.download.unpacked import Unpacked
from actbench.datasets.flows import recorded_flows
from actbench.datasets.manifest import Manifest, find_manifest, manifest_paths
from actbench.datasets.spec import load_spec, official_names
from actbench.errors import CacheError
from actbench.flow.encodings import ENCODINGS, get_encoding
from actbench.representations.flow import Encoded
from actbench.representations.imported import imported_flows
from actbench.workspace import Workspace

# A pattern for each level of folders, and one for the file or array.
_ARRAY_LAYOUT = (r".+-[0-9a-f]{16}", r"[0-9a-f]{2}", r"[0-9a-f]{64}\.zarr")
_CHECKPOINT_LAYOUT = (
    r".+",
    r".+-[0-9a-f]{16}-split\d+-seed\d+(-fold\d+)?(-trial\d+)?(-stage\d+)?"
    r"\.(pt|unfinished|json)",
)


def flow_keys(manifest: Manifest) -> dict[str, str]:
    """Return the key of each preset's flow, and of each other flow that a dataset has, by name."""
    return {name: flow.key for name, flow in recorded_flows(manifest).items()}


def encoding_keys(manifest: Manifest) -> dict[tuple[str, str], str]:
    """Return the key of each encoding of those flows, by the names of the flow and the encoding."""
    return {
        (name, encoding): Encoded(flow, get_encoding(encoding)).key
        for name, flow in recorded_flows(manifest).items()
        for encoding in ENCODINGS
    }


def kind_of(key: str) -> str:
    """Return the name of the representation that a cache key belongs to, such as `flow`."""
    return key.rpartition("-")[0]


@dataclass
class Listing:
    """What one of the workspace's folders holds."""

    written: list[Path] = field(default_factory=list)  # by actbench, and safe to delete
    others: list[Path] = field(default_factory=list)  # all links are among these


def _scan(folder: Path, layout: Sequence[str], leaves_are_folders: bool = False) -> Listing:
    """Sort a folder's contents by whether they fit a layout, without following any link."""
    listing = Listing()

    def visit(path: Path, depth: int) -> None:
        is_leaf = depth == len(layout)
        fits = depth == 0 or re.fullmatch(layout[depth - 1], path.name)
        must_be_folder = leaves_are_folders or not is_leaf
        if path.is_symlink() or not fits or path.is_dir() != must_be_folder:
            listing.others.append(path)
        elif is_leaf:
            listing.written.append(path)
        else:
            for child in sorted(path.glob("[!.]*")):
                visit(child, depth + 1)

    if folder.exists():
        visit(folder, 0)
    return listing


class Inventory:
    """The contents of a workspace. Each part is read once, when it is first needed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.manifests: dict[str, Manifest] = {}
        for name in manifest_paths(workspace):
            manifest = find_manifest(workspace, name)
            if manifest:
                self.manifests[name] = manifest

    @cached_property
    def cache(self) -> Listing:
        """The arrays, and whatever lies beside them."""
        return _scan(self.workspace.cache, _ARRAY_LAYOUT, leaves_are_folders=True)

    @cached_property
    def arrays(self) -> dict[str, list[Path]]:
        """The arrays by key. The stem of each is its video's SHA-256."""
        by_key = defaultdict(list)
        for path in self.cache.written:
            by_key[path.parent.parent.name].append(path)
        return dict(by_key)

    @cached_property
    def checkpoints(self) -> Listing:
        """The files of unfinished training, each in a folder named for its dataset."""
        return _scan(self.workspace.checkpoints, _CHECKPOINT_LAYOUT)

    @cached_property
    def downloads(self) -> Listing:
        """The whole and partial downloads, each in a folder named for its dataset."""
        official = "|".join(map(re.escape, official_names()))
        found = _scan(self.workspace.downloads, (official, r".+"))
        downloaded = {path for name in official_names() for path in self._downloaded(name)}
        sources = {path for each in self.manifests.values() for path in each.origin.sources}
        listing = Listing(others=found.others)
        for path in found.written:
            is_source = path in sources or path.parent in sources
            if path in downloaded and not is_source:
                listing.written.append(path)
            else:
                listing.others.append(path)
        return listing

    def _downloaded(self, dataset: str) -> Iterator[Path]:
        """Yield the paths at which actbench, if anything is there, has downloaded it."""
        folder = self.workspace.downloads / dataset
        parts = load_spec(dataset).downloads.values()
        archives = {folder / archive.name for choices in parts for archive in choices}
        yield from (path.with_name(f"{path.name}.part") for path in archives)
        # A user's own copy has the same name, so the dataset must have come from a download.
        manifest = self.manifests.get(dataset)
        if manifest and not manifest.origin.sources:
            with suppress(CacheError):  # a damaged index proves nothing
                unpacked = Unpacked.all_of(self.workspace, dataset)
                yield from archives & {each.archive for each in unpacked}

    @cached_property
    def imports(self) -> dict[str, dict[str, str]]:
        """The keys of imported flow, by dataset and then by the import's name."""
        return {
            dataset: {
                name: flow.key for name, flow in imported_flows(self.workspace, dataset).items()
            }
            for dataset in self.manifests
        }

    @cached_property
    def flow_names(self) -> dict[str, str]:
        """The name of each flow that any dataset knows, by its key."""
        manifests = self.manifests.values()
        return {key: name for each in manifests for name, key in flow_keys(each).items()}

    @cached_property
    def _datasets_by_video(self) -> dict[str, set[str]]:
        datasets = defaultdict(set)
        for name, manifest in self.manifests.items():
            for video in manifest.every_video:
                datasets[video.sha256].add(name)
        return dict(datasets)

    def owners(self, array: Path) -> set[str]:
        """Return the datasets that have an array's video and, for imported flow, that import."""
        key = array.parent.parent.name
        datasets = self._datasets_by_video.get(array.stem, set())
        if kind_of(key) == "imported":
            return {name for name in datasets if key in self.imports[name].values()}
        return datasets

    @cached_property
    def unused_arrays(self) -> set[Path]:
        """The arrays of videos that no dataset has, and the vectors that earlier runs left."""
        vectors = vector_keys(Cache(self.workspace))
        arrays = self.cache.written
        return {
            each for each in arrays if each.parent.parent.name in vectors or not self.owners(each)
        }

    @cached_property
    def superseded(self) -> list[Unpacked]:
        """The unpacked archives that no dataset is read from."""
        read_from = [folder for each in self.manifests.values() for folder in each.folders]
        found = []
        for manifest in self.manifests.values():
            with suppress(CacheError):  # a damaged index proves nothing
                found += Unpacked.superseded(self.workspace, manifest)
        return [
            each
            for each in found
            if not any(folder.is_relative_to(each.folder) for folder in read_from)
        ]

    def unneeded_keys(self, dataset: str) -> set[str]:
        """Return the keys of the flows and encodings that a dataset is known to do without.

        Nothing records who reads other arrays, so every dataset with the video may need them.
        """
        manifest = self.manifests[dataset]
        flows = {*manifest.flows, *manifest.pending_flows, *self._flows_of_runs(dataset)}
        # A preset stays named after its flow is cleaned, and then no preparation is under way.
        if manifest.flows or not all(video.frames for video in manifest.videos):
            flows.add(manifest.preset)
        encodings = {(manifest.preset, name) for name in manifest.encodings}
        unneeded = {key for name, key in flow_keys(manifest).items() if name not in flows}
        encoded = encoding_keys(manifest)
        return unneeded | {key for pair, key in encoded.items() if pair not in encodings}

    def _flows_of_runs(self, dataset: str) -> Iterator[str]:
        """Yield the flow of each saved run, since `run` computes flow that was not prepared."""
        for path in (self.workspace.runs / dataset).glob("*/run.json"):
            with suppress(KeyError, TypeError, ValueError):  # damaged, or another program's
                yield json.loads(path.read_bytes())["provenance"]["flow"]
