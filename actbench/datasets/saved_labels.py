"""Writes a user's dataset as a labels file, from which `prepare` makes the same one again."""

import csv
import io
from collections import Counter
from pathlib import Path

from actbench._utils.text_table import spreadsheet_text
from actbench.cache.video import Video
from actbench.datasets.folds import fold_numbers
from actbench.datasets.manifest import Manifest
from actbench.errors import InputError, option


def check_new(path: Path) -> None:
    """Raise an InputError unless the labels can be saved there without replacing anything."""
    if path.exists():
        raise InputError(f"{path} exists. Give {option('save_labels')} the name of a new file.")
    if not path.parent.is_dir():
        raise InputError(f"The labels cannot be saved in {path.parent}, which is not a folder.")


def _paths(manifest: Manifest) -> dict[Path, str]:
    """Return each file's path below its source folder, or its whole path if that fits several."""

    def below(path: Path) -> str:
        folder = next(folder for folder in manifest.folders if folder in path.parents)
        return path.relative_to(folder).as_posix()

    short = {video.path: below(video.path) for video in manifest.every_video}
    uses = Counter(short.values())
    return {path: text if uses[text] == 1 else str(path) for path, text in short.items()}


def _sides(manifest: Manifest) -> tuple[str, dict[str, str]]:
    """Return the heading of the column that gives the splits, and each video's value in it."""
    splits = manifest.splits
    if len(splits) == 1:
        sides = {"train": splits[0].train, "val": splits[0].validation, "test": splits[0].test}
        return "split", {video_id: side for side, ids in sides.items() for video_id in ids}
    folds = fold_numbers(splits)
    is_tested_once = sum(len(split.test) for split in splits) == len(folds)
    uses_all = all(len(split.train) + len(split.test) >= len(manifest.videos) for split in splits)
    if not (is_tested_once and uses_all):
        raise InputError(
            f"The splits of {manifest.name} are not folds, so one file cannot hold them."
        )
    return "fold", {
        video.id: str(folds[video.id] + 1 if video.id in folds else -1) for video in manifest.videos
    }


def save_labels(manifest: Manifest, path: Path) -> None:
    """Write each video's file, times, label, group and fold to a new CSV file."""
    paths = _paths(manifest)
    split_heading, sides = _sides(manifest)
    units = {video.reading.segment.unit for video in manifest.videos if video.reading.segment}
    times = ("start_frame", "end_frame") if "frames" in units else ("start", "end")
    # As given groups, guesses that cross a user's own split would make `run` refuse it.
    has_groups = not (manifest.groups_found and manifest.split_given)

    def row(video: Video) -> dict[str, str]:
        cells = {"video": spreadsheet_text(paths[video.path])}
        if units:
            bounds = video.reading.segment.bounds if video.reading.segment else ("", "")
            cells.update(zip(times, bounds, strict=True))
        cells["label"] = spreadsheet_text(manifest.classes[video.label])
        if has_groups:
            cells["group"] = spreadsheet_text(video.group)
        cells[split_heading] = sides[video.id]
        return cells

    rows = [row(video) for video in manifest.videos]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with path.open("x", encoding="utf-8", newline="") as file:
        try:
            file.write(text.getvalue())
            file.flush()
        except OSError:
            path.unlink()  # half of the rows would pass for a smaller dataset
            raise
