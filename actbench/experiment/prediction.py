"""Labels new video files with a saved run, whole or window by window."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actbench._utils.arrays import Array
from actbench._utils.code_digest import use_nonce
from actbench._utils.progress import Reporter, pluralise
from actbench.cache.builder import build
from actbench.cache.store import Cache
from actbench.cache.video import Video
from actbench.cache.windows import WindowCache
from actbench.datasets.manifest import find_manifest
from actbench.datasets.rates import at_rate, commonest_rate, published_rate, surveyed
from actbench.errors import CacheError, InputError, VideoError, option
from actbench.experiment.model import as_probabilities, build_inputs, make_clip, method_context
from actbench.experiment.staleness import installed_variant, trained_flow
from actbench.experiment.variants import Variant
from actbench.methods.base import Context
from actbench.migrations.runs import unchecked_code_note
from actbench.representations.flow import FrameCount, StoredFlow, check_frame_count
from actbench.representations.imported import ImportedFlow
from actbench.runs.record import Record, Run
from actbench.runs.store import part_folders, read_model, read_run
from actbench.video.clip import Segment, VideoMetadata
from actbench.video.decoder import Decoder
from actbench.video.frame_folder import hash_video, video_stamp
from actbench.workspace import Workspace

MAX_WINDOWS = 100_000  # of one video
_MAX_SECONDS = 10**6
_MAX_SURVEYED = 100  # of an earlier release's dataset, to find its rate


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one video, or of one window of it.

    Attributes:
        video: The file's path.
        label: The class with the highest score.
        scores: The probability of each class, highest first.
        start: Where the window starts, in seconds. It is None for a whole video.
        end: Where it ends.
    """

    video: str
    label: str
    scores: dict[str, float]
    start: float | None = None
    end: float | None = None

    @classmethod
    def of(cls, clip: Video, classes: Sequence[str], scores: Array) -> "Prediction":
        order = np.argsort(-scores, kind="stable")
        ranked = {classes[label]: float(scores[label]) for label in order}
        window = clip.reading.segment
        times = (window.start / 1000, window.end / 1000) if window else ()
        return cls(str(clip.path), next(iter(ranked)), ranked, *times)


@dataclass(frozen=True)
class Windows:
    """A window that slides along a video."""

    length_ms: int
    stride_ms: int

    @classmethod
    def of(cls, window: float | None, stride: float | None) -> "Windows | None":
        """Return the windows of that many seconds, which by default follow each other."""
        if window is None:
            if stride is not None:
                raise InputError(f"{option('stride')} needs {option('window')}.")
            return None
        stride = window if stride is None else stride
        for name, seconds in (("window", window), ("stride", stride)):
            if not 0.001 <= seconds <= _MAX_SECONDS:
                raise InputError(
                    f"{option(name)} takes 0.001 to {_MAX_SECONDS:,} seconds, not {seconds}."
                )
        return cls(round(1000 * window), round(1000 * stride))

    def along(self, path: Path, survey: VideoMetadata) -> list[Segment]:
        """Return a video's windows. If they would leave out its end, a last one ends there."""
        if survey.fps is None:
            raise VideoError(
                path, "it has no frame rate, so a window of seconds cannot slide on it"
            )
        last = max(survey.duration_ms - self.length_ms, 0)
        if last // self.stride_ms >= MAX_WINDOWS:
            raise VideoError(
                path, f"it passes the limit of {MAX_WINDOWS:,} windows. Raise {option('stride')}"
            )
        starts = list(range(0, last + 1, self.stride_ms))
        has_no_gaps = self.stride_ms <= self.length_ms
        half_a_frame_ms = 500 / survey.fps
        if has_no_gaps and last - starts[-1] > half_a_frame_ms:
            starts.append(last)
        ends = (min(start + self.length_ms, survey.duration_ms) for start in starts)
        return [Segment(start, end, "ms") for start, end in zip(starts, ends, strict=True)]


@dataclass(frozen=True)
class _File:
    """A video to label, and any windows along it, each with the numbers of its frames."""

    whole: Video
    windows: Sequence[tuple[Video, range]]

    @property
    def clips(self) -> list[Video]:
        return [window for window, _ in self.windows] or [self.whole]


def predict(
    workspace: Workspace,
    model: "SavedModel",
    paths: Sequence[Path],
    windows: Windows | None,
    reporter: Reporter,
) -> list[Prediction]:
    """Return a prediction for each file, or for each of its windows. The workspace is only read."""
    files = _files(workspace, model.run.record, paths, windows, reporter)
    clips = [clip for file in files for clip in file.clips]
    with tempfile.TemporaryDirectory() as scratch:
        cache = WindowCache(Workspace(Path(scratch)))
        _decode_once(files, model, cache, reporter)
        scores = model.scores(clips, cache, reporter)
    classes = model.run.record.classes
    return [Prediction.of(clip, classes, row) for clip, row in zip(clips, scores, strict=True)]


@dataclass(frozen=True)
class SavedModel:
    """The model of a run, or those of a fusion's parts, with each method installed as it was."""

    run: Run
    parts: Sequence["_ModelPart"]
    device: str

    @classmethod
    def load(
        cls, workspace: Workspace, run: Run, flow: StoredFlow | None, device: str
    ) -> "SavedModel":
        """Return a run's model, or raise if it is outdated or damaged.

        `flow` stands in for the one that the run names, and must have the same key.
        """
        parts = []
        for weight, folder in part_folders(workspace, run.record):
            if not folder.exists():
                raise InputError(f"A part of {run.name} has been deleted. Run it again.")
            part = read_run(folder).record
            if part.config.imported:
                raise InputError(
                    f"{part.name} is scores from a file, with no model to predict with."
                )
            use_nonce(part.nonce)
            own_flow = flow or trained_flow(workspace, part)
            if isinstance(own_flow, ImportedFlow):
                raise InputError(
                    f"{part.name} was trained on imported flow, which a new video lacks."
                )
            variant = installed_variant(part, own_flow)
            read_model(
                folder
            )  # to find damage before any video is decoded. It is too large to keep
            parts.append(_ModelPart(weight, folder, part, variant, own_flow))
        return cls(run, parts, device)

    def scores(self, clips: Sequence[Video], cache: Cache, reporter: Reporter) -> Array:
        """Return the probabilities (clips, classes). The inputs are built in `cache`."""
        context = Context(self.run.record.seed, self.device, reporter)
        weighted = (part.weight * part.scores(clips, cache, context) for part in self.parts)
        return np.asarray(sum(weighted))


def _decode_once(
    files: Sequence[_File], model: SavedModel, cache: WindowCache, reporter: Reporter
) -> None:
    """Check each file, and in that pass compute all that its windows and the models can share."""
    inputs = (wanted for part in model.parts for wanted in part.variant.inputs(part.flow).values())
    stored = [wanted.stored_form for wanted in inputs]
    videos_by_need = defaultdict(list)
    for file in files:
        needed = [wanted for wanted in stored if wanted.max_stored_bytes is None]
        if windows := [(window.sha256, frames) for window, frames in file.windows]:
            needed = cache.add_windows(stored, file.whole.sha256, windows)
        videos_by_need[*needed, FrameCount()].append(file.whole)
    for wanted, videos in videos_by_need.items():
        for video, cause in build(cache, wanted, videos, reporter, model.device):
            raise VideoError(video.path, cause)
        for video in videos:
            count = cache.read(FrameCount(), video.sha256).item()
            if count != video.frames:
                cause = f"it is damaged, and only {count:,} of its {video.frames:,} frames decode"
                raise VideoError(video.path, cause)


@dataclass(frozen=True)
class _ModelPart:
    weight: float
    folder: Path
    record: Record
    variant: Variant
    flow: StoredFlow

    def scores(self, videos: Sequence[Video], cache: Cache, context: Context) -> Array:
        record = self.record
        if note := unchecked_code_note(record, self.variant.codes(self.flow)):
            context.reporter.note(note)
        inputs = self.variant.inputs(self.flow)
        context = method_context(context, inputs, cache, videos, record.classes)
        build_inputs(cache, inputs.values(), videos, context.reporter, context.device)
        self.variant.get_ready()
        method = self.variant.method(self.variant.parameters, context)
        try:
            method.restore(read_model(self.folder), len(record.classes))
        except (KeyError, RuntimeError) as error:
            raise CacheError(
                f"The model in {self.folder} does not fit {record.name}: {error!s:.200}"
            ) from error
        clips = [
            make_clip(cache, video.sha256, video.frames or 0, inputs, video.aspect)
            for video in videos
        ]
        return as_probabilities(method, method.predict(clips), (len(clips), len(record.classes)))


# From files to clips like those that the model was trained on


def _files(
    workspace: Workspace,
    record: Record,
    paths: Sequence[Path],
    windows: Windows | None,
    reporter: Reporter,
) -> list[_File]:
    """Return each file with its windows, at the rate of the run's videos."""
    fps, true_shapes = _training_rate(workspace, record, reporter)
    decoder = Decoder()
    files = []
    for path in paths:
        survey = decoder.survey(path)
        segments = windows.along(path, survey) if windows else []
        whole = Video(str(path), 0, "", path, hash_video(path), video_stamp(path), survey=survey)
        whole = at_rate(whole, fps)
        times = whole.reading.frame_times(decoder.frame_times(path))
        check_frame_count(path, len(times))
        whole = replace(whole, frames=len(times), survey=survey if true_shapes else None)
        files.append(_File(whole, [_window(whole, segment, times) for segment in segments]))
    if resampled := sum(bool(file.whole.reading.fps) for file in files):
        count = pluralise(resampled, "video")
        reporter.note(f"Resampling {count} to the model's {fps:.4g} frames a second.")
    return files


def _window(whole: Video, segment: Segment, times_us: Array) -> tuple[Video, range]:
    frames = segment.frames(times_us)
    if len(frames) < 2:
        cause = f"in the window {segment}, it has under 2 frames, so it has no flow"
        raise VideoError(whole.path, cause)
    window = whole.read_as(replace(whole.reading, segment=segment))
    return replace(window, frames=len(frames)), frames


def _training_rate(
    workspace: Workspace, record: Record, reporter: Reporter
) -> tuple[float | None, bool]:
    """Return the frame rate of a run's videos, and whether new ones keep their true shapes."""
    if record.true_shapes:
        return record.fps, True
    manifest = find_manifest(workspace, record.config.dataset)
    if manifest and not manifest.own:
        return published_rate(manifest), True
    # An earlier release took every frame, and stretched it to 340x256.
    videos = manifest.videos[:: len(manifest.videos) // _MAX_SURVEYED + 1] if manifest else ()
    sample = surveyed(videos, Reporter())
    if not any(video.survey for video in sample):
        reporter.note(
            f"This run does not record its frame rate, and the videos of {record.config.dataset}"
            " cannot be read to find it. New videos are taken at their own rates."
        )
        return None, False
    return commonest_rate(sample), not any(video.aspect for video in sample)
