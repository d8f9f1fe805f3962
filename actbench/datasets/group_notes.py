"""What a user should know of a dataset's source groups, wherever its results are shown."""

from actbench._utils.progress import counted
from actbench.datasets.leaks import named_source_leaks, suspected_leaks
from actbench.datasets.manifest import Manifest

_GIVE_GROUPS = "If you know the people or recordings, give them as a group column with --labels."


def _ungrouped_note(manifest: Manifest) -> str:
    """Return the warning for a dataset from a release that did not look for groups."""
    note = (
        f"{manifest.name} was prepared with no source groups, so clips of one source may be on"
        " both sides of a split, which inflates scores."
    )
    numbers = range(1, len(manifest.splits) + 1)
    leaks = sum(1 for number in numbers for _ in named_source_leaks(manifest, number))
    if leaks:
        note += f" File names show that for {counted(leaks, 'test video')}."
    return f"{note} Run `actbench prepare {manifest.name}` to find the groups."


def group_notes(manifest: Manifest) -> list[str]:
    """Return where the groups came from and what they may miss. Given groups need no note."""
    if manifest.group_source == "none":
        return [_ungrouped_note(manifest)]
    if not manifest.groups_found:
        return []
    groups = counted(len({video.group for video in manifest.videos}), "source group")
    notes = [
        f"No groups were given, so {groups} of {counted(len(manifest.videos), 'video')} came from"
        f" their {manifest.group_source}. Found groups are incomplete, so scores may still be too"
        f" high. {_GIVE_GROUPS}"
    ]
    if any(video.reading.segment for video in manifest.videos):
        notes.append("The segments of one file are in one group.")
    if manifest.fixed_camera_videos:
        notes.append(
            f"{manifest.fixed_camera_videos:,} videos share their view with too many to be kept"
            " together, as with a fixed camera. Of those only copies are grouped, so scores say"
            " nothing about a new place."
        )
    for number, split in enumerate(manifest.splits, 1):
        pairs = suspected_leaks(manifest, number)
        if pairs:
            trained, tested = pairs[0]
            notes.append(
                f"In your split {number}, {len(pairs):,} of {len(split.test):,} test videos seem to"
                f" share a source with a training video, as {tested.id} does with {trained.id}."
                f" They may only show one place. If they are of one person or recording, that"
                f" inflates scores. `actbench verify {manifest.name}` names them all."
            )
    return notes
