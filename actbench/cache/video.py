"""A video as the cache knows it: where it is, how it is read, and the hash of both."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from actbench._utils.files import Fingerprint, HashCache, Stamp
from actbench.errors import VideoError, command
from actbench.video.clip import AS_STORED, ClipSpec, Segment, VideoMetadata
from actbench.video.frame_folder import hash_video, video_stamp

_PUBLISHED_ASPECT = 340 / 256
_HASHES = HashCache(video_stamp, hash_video)  # so that a file is read once for all its segments


@dataclass(frozen=True)
class Video:
    """One labelled clip: a file or a folder of frames, or a segment of one."""

    id: str  # "class/stem", and for a segment "class/stem@start-end"
    label: int
    group: str  # the source that it was cut from
    path: Path
    sha256: str = field(repr=False)  # its arrays' name: the file's hash, joined with any `reading`
    stamp: Stamp = field(repr=False)  # the file's size and time of change when it was hashed
    frames: int | None = None  # known once it has been decoded
    reading: ClipSpec = field(default=AS_STORED, repr=False)
    file_sha256: str | None = field(default=None, repr=False)  # if it is not `sha256`
    survey: VideoMetadata | None = field(default=None, repr=False)  # published datasets have none

    @classmethod
    def listed(
        cls, video_id: str, label: int, group: str, path: Path, segment: Segment | None = None
    ) -> "Video":
        """Return a video as a list names it. It has no hash until its file has been read."""
        return cls(video_id, label, group, path, sha256="", stamp=(), reading=ClipSpec(segment))

    @property
    def file_hash(self) -> str:
        return self.file_sha256 or self.sha256

    @property
    def fingerprint(self) -> Fingerprint:
        """Of its file, when that was hashed."""
        return Fingerprint(self.file_hash, self.stamp)

    @property
    def content(self) -> tuple[str, Segment | None]:
        """What it shows, at whatever rate it is read."""
        return self.file_hash, self.reading.segment

    @property
    def aspect(self) -> float | None:
        """Its width over its height, or None if it is taken to have the published 340x256."""
        if self.survey is None or abs(self.survey.aspect / _PUBLISHED_ASPECT - 1) < 0.02:
            return None
        return self.survey.aspect

    @property
    def place(self) -> str:
        """What a message calls it."""
        return f"{self.path} ({self.reading.segment})" if self.reading.segment else str(self.path)

    def read_as(self, reading: ClipSpec) -> "Video":
        """Return the clip that this reading of its file gives. Its length is not yet known."""
        if reading == self.reading:
            return self
        sha256 = reading.clip_sha256(self.file_hash)
        file_sha256 = None if sha256 == self.file_hash else self.file_hash
        return replace(self, sha256=sha256, file_sha256=file_sha256, reading=reading, frames=None)

    def check_unchanged(self) -> None:
        """Raise a VideoError unless the file is the one whose hash its work is cached under."""
        if not self.path.exists():
            raise VideoError(self.path, "it has gone since the dataset was prepared")
        if _HASHES.fingerprint(self.path, self.fingerprint).sha256 != self.file_hash:
            raise VideoError(self.path, "it has changed since the dataset was prepared")


def is_vacated(folder: Path) -> bool:
    """Return whether a folder has gone, or is empty."""
    return not (folder.is_dir() and any(folder.iterdir()))


def moved_text(dataset: str, folder: Path) -> str:
    """Return the one message for a folder whose videos have all gone."""
    return (
        f"The videos are no longer in {folder}. If they were moved, give their new folder:"
        f" `{command('prepare', dataset, source='DIR')}`."
        " That keeps the cache, the folds and the runs."
    )
