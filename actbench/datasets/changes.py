"""Says how a dataset differs from what it was when it was last prepared."""

from collections.abc import Iterator, Sequence

from actbench._utils.progress import pluralise
from actbench.datasets.folds import fold_numbers
from actbench.datasets.manifest import Manifest, Video
from actbench.errors import abbreviate


def previous_versions(before: Manifest, videos: Sequence[Video]) -> dict[str, Video]:
    """Return what each video was, by its id now. One that has a new id is known by its content."""
    ids = {video.id for video in videos}
    by_id = {video.id: video for video in before.videos}
    by_content = {v.content: v for v in before.videos if v.id not in ids}
    found = {video.id: by_id.get(video.id) or by_content.get(video.content) for video in videos}
    return {video_id: old for video_id, old in found.items() if old}


def _listed(what: str, ids: list[str]) -> Iterator[str]:
    if ids:
        yield f"{pluralise(len(ids), 'video')} {what} ({abbreviate(ids)})"


def change_notes(before: Manifest, now: Manifest) -> list[str]:
    """Return what was added, removed, relabelled or moved. It is empty if the runs still count."""
    if before.digest == now.digest:
        return []
    earlier = previous_versions(before, now.videos)
    pairs = [(earlier[video.id], video) for video in now.videos if video.id in earlier]
    kept = {old.id for old, _ in pairs}
    relabelled = [v.id for old, v in pairs if before.classes[old.label] != now.classes[v.label]]
    renamed = {video.id for old, video in pairs if old.id != video.id}.difference(relabelled)
    reread = {video.id for old, video in pairs if old.reading != video.reading}
    relit = {video.id for old, video in pairs if old.reading.levels != video.reading.levels}
    changes = [
        *_listed("added", [video.id for video in now.videos if video.id not in earlier]),
        *_listed("removed", [video.id for video in before.videos if video.id not in kept]),
        *_listed("relabelled", relabelled),
        *_listed("renamed", sorted(renamed)),
        *_listed("read at another rate or shape", sorted(reread - relit)),
        *_listed("read with other levels", sorted(relit)),
    ]
    notes = [f"Since the last time: {'; '.join(changes)}."] if changes else []
    was = fold_numbers(before.splits)
    is_now = fold_numbers(now.splits)
    moved = [v.id for old, v in pairs if old.id in was and was[old.id] != is_now.get(v.id)]
    if before.split_given or now.split_given:
        changed_sides = _changed_sides(before, now, pairs)
        notes += (f"{each}." for each in _listed("changed sides", changed_sides))
    elif moved:
        notes += (f"To keep groups whole, {each}." for each in _listed("changed folds", moved))
    elif was and pairs:
        notes.append("Every video that it had keeps its fold.")
    if before.is_ready:
        notes.append(f"Any earlier runs stay, as those of {before.name}@{before.digest[:6]}.")
    return notes


def _changed_sides(before: Manifest, now: Manifest, pairs: list[tuple[Video, Video]]) -> list[str]:
    """Return the videos that are tested in other splits than they were."""
    old_tests, new_tests = ([set(s.test) for s in each.splits] for each in (before, now))
    return [
        video.id
        for old, video in pairs
        if [old.id in test for test in old_tests] != [video.id in test for test in new_tests]
    ]
