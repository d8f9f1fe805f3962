"""The folder that `actbench export` writes: lists of folders of frames, and the classes."""

import re
from pathlib import Path

from actbench.errors import InputError

RECORD = "actbench-export.json"
CLASSES = "classes.txt"
_LIST = re.compile(r".+_(train|val|test)_split_\d+_rawframes\.txt")


def is_export(folder: Path) -> bool:
    """Return whether `export` wrote the folder."""
    return (folder / RECORD).is_file()


def export_lists(folder: Path) -> list[Path]:
    """Return an export's list of frames for each side of each split."""
    lists = sorted(path for path in folder.iterdir() if _LIST.fullmatch(path.name))
    if not lists:
        raise InputError(f"The export in {folder} has not finished. Run `actbench export` again.")
    return lists
