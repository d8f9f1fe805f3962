"""What lies below the folders that a user gave: videos, pictures, and other files."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from actbench._utils.progress import Reporter
from actbench.errors import InputError, abbreviate
from actbench.readers.files import is_gif, is_video, walk_folders
from actbench.video.frame_folder import frame_names, is_picture
from actbench.video.stacks import STACK_SUFFIXES, is_stack


@dataclass(frozen=True)
class VideoFile:
    """A video that was found, or that a file lists."""

    folder: Path | None  # the source folder; None if the video is listed but not there
    parts: tuple[str, ...]  # its path below that folder
    frames: int = 0  # how many pictures it has, if it is a folder of frames
    line: int = 0  # in the labels file
    list_name: str = ""  # of that file, if there are several
    written: str = ""  # its path as that file gives it

    @property
    def path(self) -> Path | None:
        return self.folder and self.folder.joinpath(*self.parts)

    @property
    def stem(self) -> str:
        """Its name without any suffix."""
        return self.parts[-1] if self.frames else PurePosixPath(self.parts[-1]).stem

    @property
    def place(self) -> str:
        """Where a message sends the user."""
        if not self.line:
            return str(self.path)
        return f"line {self.line} of {self.list_name}" if self.list_name else f"line {self.line}"


def _largest_is_stack(folder: Path, names: Collection[str]) -> bool:
    """Return whether some pictures hold a stack. Only one is opened, as there may be millions."""
    paths = [folder / name for name in names if name.lower().endswith(STACK_SUFFIXES)]
    sizes = {}
    for path in paths:
        with suppress(OSError):  # such as a broken link
            sizes[path] = path.stat().st_size
    return bool(sizes) and is_stack(max(sizes, key=sizes.__getitem__))


def _stack_names(folder: Path, pictures: set[str]) -> list[str]:
    """Return those of a folder's pictures that are each a video.

    A series that has a stack is all videos, so that a short or damaged one is named later.
    """
    series = frame_names(pictures)
    is_series_of_stacks = _largest_is_stack(folder, series)
    if len(series) > 1 and not is_series_of_stacks:
        return []  # any stack beside frames is a preview of them
    stacks = series if is_series_of_stacks else []
    others = pictures.difference(series)
    if stacks or _largest_is_stack(folder, others):
        stacks += [name for name in others if is_stack(folder / name)]
    return sorted(name for name in stacks if name.lower().endswith(STACK_SUFFIXES))


@dataclass(frozen=True)
class Contents:
    """Everything that is not hidden. Pictures are only counted, as there may be millions."""

    files: list[VideoFile]  # stacks are the only pictures among them
    frame_folders: list[VideoFile]
    other_pictures: Counter[str]  # those that are no frames, by suffix

    @classmethod
    def of(cls, folders: Sequence[Path], skip: Path | None = None) -> "Contents":
        """Return what is below the folders and outside `skip`."""
        contents = cls([], [], Counter())
        for top in folders:
            for folder, names in walk_folders(top, skip):
                parts = folder.parts[len(top.parts) :]
                pictures = set(filter(is_picture, names))
                pictures.difference_update(_stack_names(folder, pictures))
                contents.files.extend(
                    VideoFile(top, (*parts, name)) for name in names if name not in pictures
                )
                frames = frame_names(pictures) if parts else []
                if frames:
                    contents.frame_folders.append(VideoFile(top, parts, len(frames)))
                others = pictures.difference(frames)
                contents.other_pictures.update(name[name.rindex(".") :].lower() for name in others)
        return contents

    @cached_property
    def stacks(self) -> list[VideoFile]:
        """The files that are pictures with a page for each frame."""
        return [file for file in self.files if is_picture(file.parts[-1])]

    def _outermost_frame_folders(self) -> list[VideoFile]:
        """Return those that are inside no other, as a clip's masks are."""
        found = {folder.path: folder for folder in self.frame_folders if folder.path}
        stacks = [stack.path for stack in self.stacks if stack.path]
        holders = {parent for path in (*found, *stacks) for parent in path.parents}
        # One picture, such as a class's cover, does not make a clip of a folder that holds clips.
        found = {
            path: clip for path, clip in found.items() if clip.frames > 1 or path not in holders
        }
        return [clip for path, clip in found.items() if found.keys().isdisjoint(path.parents)]

    def _stacks_outside(self, frame_folders: Sequence[VideoFile]) -> list[VideoFile]:
        """Return the stacks that neither lie in one of the folders nor have its name."""
        taken = {folder.path for folder in frame_folders}
        stacks = {stack.path: stack for stack in self.stacks if stack.path}
        return [
            stack
            for path, stack in stacks.items()
            if taken.isdisjoint([path.with_suffix(""), *path.parents])
        ]

    @cached_property
    def videos(self) -> list[VideoFile]:
        """The clips, where no labels file says which they are.

        Folders of frames and stacks count only if there is no video file, as they are mostly made
        from those. For the same reason a GIF or a stack does not count beside another clip of its
        name, nor a stack inside a folder of frames.
        """
        files = list({file.path: file for file in self.files if is_video(file.parts[-1])}.values())
        clips = [file for file in files if not is_gif(file.parts[-1])]
        frame_folders = [] if clips else self._outermost_frame_folders()
        stacks = [] if clips else self._stacks_outside(frame_folders)
        others = [*clips, *stacks, *frame_folders]
        names = {(clip.folder, clip.parts[:-1], clip.stem) for clip in others}

        def is_preview(file: VideoFile) -> bool:
            return is_gif(file.parts[-1]) and (file.folder, file.parts[:-1], file.stem) in names

        return [*(file for file in files if not is_preview(file)), *stacks, *frame_folders]

    def others(self) -> Counter[str]:
        """Return how many things are not among `videos`, by their suffix or kind."""
        used = {video.path for video in self.videos}
        unused = (file for file in self.files if file.path not in used)
        kinds = Counter(Path(file.parts[-1]).suffix.lower() or "with no suffix" for file in unused)
        kinds.update("folders of frames" for clip in self.frame_folders if clip.path not in used)
        return kinds + self.other_pictures


def videos_below(path: Path, reporter: Reporter, skip: Path | None = None) -> list[Path]:
    """Return the videos at any depth of a folder and outside `skip`, or else the one at `path`."""
    if not path.is_dir():
        return [path]
    contents = Contents.of([path], skip)
    if not contents.videos:
        if not frame_names(child.name for child in path.iterdir()):
            raise InputError(f"No video is in {path}.")
        return [path]
    others = contents.others()
    if others:
        kinds = abbreviate((f"{count:,} {kind}" for kind, count in others.most_common()), 5)
        reporter.note(f"Unused in {path}: files that are not videos ({kinds}).")
    return sorted(video.path for video in contents.videos if video.path)
