"""Names for exported folders, which are safe on any disk and in lists parted by spaces."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from actbench._utils.records import digest
from actbench.datasets.manifest import Manifest

_MAX_NAME_BYTES = 200  # most disks allow 255, and a digest may be added
_UNSAFE = re.compile(r'[\s/\\:*?"<>|]|^\.|\.\Z|\A\Z')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)", re.IGNORECASE)


def _safe(name: str) -> str:
    """Return a name that is one folder on any system. A changed one ends in a digest."""
    safe = "".join(char if char.isprintable() else "_" for char in name)
    safe = _UNSAFE.sub("_", safe)
    if _WINDOWS_DEVICE.match(safe):
        safe = f"_{safe}"
    safe = safe.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return name if safe == name else f"{safe}-{digest(name)[:6]}"


def _folded(name: str) -> str:
    """Return the name as a disk that ignores case and Unicode's spellings sees it."""
    return unicodedata.normalize("NFD", name).upper().casefold()


def _distinct(names: Collection[str]) -> dict[str, str]:
    """Return a safe name for each of the names, such that all can lie in one folder."""
    folders = {name: _safe(name) for name in names}
    counts = Counter(map(_folded, folders.values()))
    for name, folder in folders.items():
        if counts[_folded(folder)] > 1:
            folders[name] = f"{folder}-{digest(name)[:16]}"
    return folders


def folder_names(manifest: Manifest) -> dict[str, str]:
    """Return `CLASS/STEM` for each video, by its id."""
    ids_by_class = defaultdict(list)
    for video in manifest.videos:
        ids_by_class[manifest.classes[video.label]].append(video.id)
    names = {}
    for class_name, class_folder in _distinct(ids_by_class).items():
        stems = {each.removeprefix(f"{class_name}/"): each for each in ids_by_class[class_name]}
        for stem, folder in _distinct(stems).items():
            names[stems[stem]] = f"{class_folder}/{folder}"
    return names


def legacy_folder_names(ids: Iterable[str]) -> dict[str, str]:
    """Return the first release's folders by id. They may collide, or be absolute paths."""

    def escaped(part: str) -> str:
        changed = re.sub(r"[\s/\\]|^\.", "_", part)
        return part if changed == part else f"{changed}-{digest(part)[:6]}"

    return {each: "/".join(map(escaped, each.split("/", 1))) for each in ids}


def resumed_folder_names(manifest: Manifest, frames: Path) -> dict[str, str]:
    """Return `folder_names`, but keep each folder in `frames` that has one video's legacy name."""
    names = folder_names(manifest)
    old_names = legacy_folder_names(names)
    ids_by_inode = defaultdict(list)
    for video_id, name in old_names.items():
        if not Path(name).anchor:
            with suppress(OSError, ValueError):  # it was never written, or cannot be
                ids_by_inode[(frames / name).stat().st_ino].append(video_id)
    taken = set(names.values())
    for ids in ids_by_inode.values():
        if len(ids) == 1 and old_names[ids[0]] not in taken:
            names[ids[0]] = old_names[ids[0]]
    return names
