"""The published datasets: their lists, checked against splits/, joined with a user's files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from actbench._utils.records import digest
from actbench.cache.video import Video
from actbench.datasets.manifest import Manifest, Split
from actbench.datasets.spec import Spec, load_spec
from actbench.errors import InputError, option
from actbench.readers.files import FileIndex

_SPLITS = (1, 2, 3)


@dataclass(frozen=True)
class Lists:
    """What a published dataset's lists say of all its videos, whether or not they are at hand."""

    classes: tuple[str, ...]
    groups: dict[str, str]  # the source group of every video, by id
    splits: tuple[Split, ...]
    paths: dict[str, Path] = field(default_factory=dict)  # of the videos that were found, by id

    def class_of(self, video_id: str) -> str:
        """Return the name of a video's class."""
        return video_id.partition("/")[0]

    def manifest(self, name: str, folders: Sequence[Path]) -> Manifest:
        """Return the first manifest of the videos that were found in those folders."""
        labels = {class_name: label for label, class_name in enumerate(self.classes)}
        videos = tuple(
            Video.listed(video_id, labels[self.class_of(video_id)], self.groups[video_id], path)
            for video_id, path in self.paths.items()
        )
        return Manifest(
            name,
            self.classes,
            videos,
            self.splits,
            tuple(folders),
            absent=tuple(sorted(self.groups.keys() - self.paths.keys())),
            group_source="given",
            split_given=True,
        )


def _rows(files: FileIndex, name: str, pattern: str, form: str) -> list[re.Match[str]]:
    """Return the match of `pattern` on each line of a list. `form` shows the user a right line."""
    path = files.find(name)
    if path is None:
        raise InputError(
            f"The list {name} is not in {files.where}. Add its folder with {option('source')}."
        )
    rows = []
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        row = re.fullmatch(pattern, line.strip())
        if row:
            rows.append(row)
        elif line.strip():
            raise InputError(
                f"{path}, line {number}: expected {form!r} in UTF-8, not {line[:120]!r}."
                " Use the official list."
            )
    return rows


def read_ucf_lists(files: FileIndex) -> Lists:
    """Return UCF101's lists. Classes keep the order of classInd.txt, which is not alphabetical."""
    numbered = _rows(files, "classInd.txt", r"(\d{1,9})\s+(\w+)", "number class")
    classes = tuple(row[2] for row in sorted(numbered, key=lambda row: int(row[1])))
    groups = {}

    def ids(name: str) -> tuple[str, ...]:
        pattern = r"((\w+)/v_\w+_(g\d+)_c\d+)\.avi(?:\s+\d+)?"
        rows = _rows(files, name, pattern, "Class/v_Class_g01_c01.avi")
        groups.update({row[1]: f"{row[2]}/{row[3]}" for row in rows})
        return tuple(row[1] for row in rows)

    splits = tuple(Split(ids(f"trainlist0{k}.txt"), ids(f"testlist0{k}.txt")) for k in _SPLITS)
    return Lists(classes, groups, splits)


def read_hmdb_lists(files: FileIndex) -> Lists:
    """Return HMDB51's lists: one a class and split, tagged 1 to train, 2 to test, 0 if unused."""
    matches = (re.fullmatch(r"(\w+)_test_split[123]\.txt", name) for name in files.names())
    classes = tuple(sorted({match[1] for match in matches if match}))
    if not classes:
        raise InputError(
            f"No list such as wave_test_split1.txt is in {files.where}."
            f" Add the folder of split lists with {option('source')}."
        )
    groups = {}
    splits = []
    for k in _SPLITS:
        tagged: dict[str, list[str]] = {"0": [], "1": [], "2": []}
        for name in classes:
            pattern = rf"((.+)_{name}_[a-z]_[a-z]{{2}}_np\d+_\w+)\.avi\s+([012])"
            for row in _rows(files, f"{name}_test_split{k}.txt", pattern, "video.avi tag"):
                groups[f"{name}/{row[1]}"] = row[2]
                tagged[row[3]].append(f"{name}/{row[1]}")
        splits.append(Split(tuple(tagged["1"]), tuple(tagged["2"])))
    return Lists(classes, groups, tuple(splits))


LAYOUTS: dict[str, Callable[[FileIndex], Lists]] = {"ucf": read_ucf_lists, "hmdb": read_hmdb_lists}


def _check(spec: Spec, lists: Lists, where: str) -> None:
    """Raise an InputError unless the lists have the published counts and digests."""
    counts = [("classes", len(lists.classes), spec.classes)]
    digests = []
    for k, (split, wanted) in enumerate(zip(lists.splits, spec.splits, strict=True), 1):
        counts.append((f"training videos in split {k}", len(split.train), wanted.train))
        counts.append((f"test videos in split {k}", len(split.test), wanted.test))
        digests.append((f"split {k} holds other videos", split.digest, wanted.digest))
    counts.append(("videos", len(lists.groups), spec.videos))
    whole = digest([lists.classes, sorted(lists.groups)])
    digests.append(("they name other classes or videos", whole, spec.digest))
    faults = [f"{found:,} {what}, not {right:,}" for what, found, right in counts if found != right]
    faults += [what for what, found, right in digests if found != right]
    if faults:
        raise InputError(
            f"The lists in {where} are not {spec.title}'s official ones: {faults[0]}."
            " Use the lists as published."
        )


def find_official(name: str, folders: Sequence[Path], skip: Path | None = None) -> Lists:
    """Return a published dataset's lists, with those of its videos that are in `folders`."""
    spec = load_spec(name)
    files = FileIndex(folders, skip)
    lists = LAYOUTS[spec.layout](files)
    _check(spec, lists, files.where)
    paths = {}
    for video_id in sorted(lists.groups):
        stem = video_id.partition("/")[2]
        path = files.find(f"{stem}.avi")
        if path:
            paths[video_id] = path
    if not paths:
        raise InputError(
            f"No {spec.title} video is in {files.where}. Add their folder with {option('source')}."
        )
    return replace(lists, paths=paths)
