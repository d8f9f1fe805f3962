"""Fits a method and takes its scores, standing between it and the dataset.

A method gets clips: their inputs, and nothing that tells their class or their name.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from actbench._utils.arrays import Array, Floats, Transform, are_probabilities, from_logits
from actbench._utils.progress import Reporter
from actbench._utils.records import digest
from actbench.cache.builder import bad_videos_error, build, worth_storing
from actbench.cache.costs import Cost, mean_cost
from actbench.cache.store import Cache
from actbench.cache.video import Video
from actbench.datasets.dataset import Dataset
from actbench.errors import ActbenchError, DivergedError, InputError, abbreviate, command
from actbench.experiment.variants import Variant
from actbench.methods.base import Clip, Context, Method, TrainingSet
from actbench.parallel import distributed
from actbench.parallel.cluster import Cluster
from actbench.parallel.devices import network_device
from actbench.protocols.base import EvalSplit
from actbench.representations.base import Representation
from actbench.representations.embeddings import Embeddings
from actbench.representations.imported import ImportedFlow

T = TypeVar("T")
Inputs = Mapping[str, Representation]
SharedWork = dict[Hashable, Any]  # what the models of one fold compute only once

_MAX_MEMO_BYTES = 500_000_000
_UNALTERED = EvalSplit(())


# What a method is given


def build_inputs(
    cache: Cache,
    inputs: Collection[Representation],
    videos: Sequence[Video],
    reporter: Reporter,
    device: str = "auto",
    cluster: Cluster | None = None,
) -> None:
    """Cache what it takes to read those inputs of those videos, or name the videos that fail."""

    def store(wanted: Sequence[Representation]) -> None:
        if bad := build(cache, wanted, videos, reporter, device, cluster=cluster):
            raise bad_videos_error(bad, len(videos), f"Run `{command('verify')}`.")

    bulky = [wanted for wanted in inputs if wanted.max_stored_bytes is not None]
    others = [wanted.stored_form for wanted in inputs if wanted not in bulky]
    store([*others, *(w.source for w in bulky if w.source and w.source.always_cache)])
    for representation in bulky:
        if worth_storing(cache, representation, videos, reporter):
            store([representation])


def input_costs(dataset: Dataset, inputs: Iterable[Representation]) -> dict[str, Cost]:
    """Return what each stored step towards some inputs has cost for a video, by its key.

    A step that is not stored is part of the next one's cost, or of the method's.
    """
    costs: dict[str, Cost] = {}
    for wanted in inputs:
        costs |= input_costs(dataset, wanted.all_sources)
        if isinstance(wanted, ImportedFlow):  # which was computed elsewhere
            costs[wanted.key] = Cost(parameters=0, flops=0)
        elif (dataset.cache.workspace.cache / wanted.key).exists():
            sha256s = (video.sha256 for video in dataset.manifest.videos)
            cost = mean_cost(dataset.cache.workspace, wanted.key, sha256s)
            has_network = isinstance(wanted, Embeddings)
            costs[wanted.key] = cost if has_network else replace(cost, parameters=0, flops=0)
    return costs


class ArrayMemo:
    """Keeps whole arrays in memory, up to a limit, for the folds that read them again."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, str], Array] = {}
        self._free_bytes = _MAX_MEMO_BYTES

    def read(self, cache: Cache, representation: Representation, sha256: str) -> Array:
        """Return a copy of a video's array, which the caller may change."""
        key = (representation.key, sha256)
        if key not in self._arrays:
            array = cache.read(representation, sha256)
            if array.nbytes > self._free_bytes:
                return array
            self._arrays[key] = array
            self._free_bytes -= array.nbytes
        return self._arrays[key].copy()


@dataclass(frozen=True, repr=False)
class _ClipReader:
    cache: Cache
    sha256: str
    inputs: Inputs
    memo: ArrayMemo | None

    def __call__(
        self,
        name: str,
        start: int | None = None,
        stop: int | None = None,
        transform: Transform | None = None,
    ) -> Array:
        if name not in self.inputs:
            declared = ", ".join(self.inputs) or "none"
            raise InputError(f"The method reads {name!r}, but its `inputs` has {declared}.")
        if self.memo and start is None and stop is None and transform is None:
            return self.memo.read(self.cache, self.inputs[name], self.sha256)
        return self.cache.read(self.inputs[name], self.sha256, start, stop, transform)


def make_clip(
    cache: Cache,
    sha256: str,
    frames: int,
    inputs: Inputs,
    aspect: float | None = None,
    memo: ArrayMemo | None = None,
) -> Clip:
    """Return a clip that reads its inputs from the cache."""
    return Clip(frames, _ClipReader(cache, sha256, inputs, memo), aspect)


def method_context(
    context: Context, inputs: Inputs, cache: Cache, videos: Sequence[Video], classes: Sequence[str]
) -> Context:
    """Return the context for a method whose clips are among those videos."""

    def derive(wanted: Representation, clips: Sequence[Clip]) -> Iterator[Array]:
        by_content = {video.sha256: video for video in videos}
        chosen = [
            by_content[clip.read.sha256] for clip in clips if isinstance(clip.read, _ClipReader)
        ]
        if len(chosen) < len(clips):
            raise InputError(
                "Handcrafted descriptors need whole clips, and this protocol alters them."
                " Choose another protocol."
            )
        with threadpool_limits(1):  # the builder gives each core a video
            build_inputs(cache, [wanted], chosen, context.reporter, context.device)
        return (cache.read(wanted, video.sha256) for video in chosen)

    return replace(context, inputs=inputs, derive=derive, classes=tuple(classes))


def _clips(
    dataset: Dataset, ids: Sequence[str], inputs: Inputs, split: EvalSplit, memo: ArrayMemo | None
) -> list[Clip]:
    clips = []
    for video_id in ids:
        video = dataset.videos[video_id]
        clip = make_clip(dataset.cache, video.sha256, video.frames, inputs, video.aspect, memo)
        clips.append(split.present(clip, video.label, inputs))
    return clips


# Fitting and scoring


@dataclass(frozen=True)
class Model:
    """A fitted method, and what it was fitted on."""

    variant: Variant
    method: Method[Any]
    input_keys: dict[str, str]
    training_ids: frozenset[str]
    split: EvalSplit
    training: TrainingSet
    memo: ArrayMemo | None

    @classmethod
    def fit(
        cls,
        variant: Variant,
        dataset: Dataset,
        ids: Sequence[str],
        context: Context,
        split: EvalSplit = _UNALTERED,
        shared: SharedWork | None = None,
        memo: ArrayMemo | None = None,
    ) -> "Model":
        """Return a method fitted on some videos, whose inputs must be in the cache."""
        has_helpers = distributed.world_size() > 1 and distributed.rank() == 0
        if has_helpers and variant.method.shares_training:  # they wait in `run_on_rank_0`
            quiet = replace(context, reporter=Reporter())
            distributed.broadcast(cloudpickle.dumps((variant, dataset, ids, quiet, split)))
        inputs = variant.inputs(dataset.flow)
        videos = [dataset.videos[video_id] for video_id in ids]
        training = TrainingSet(
            clips=_clips(dataset, ids, inputs, split, memo),
            labels=np.array([video.label for video in videos], np.int64),
            groups=np.unique([video.group for video in videos], return_inverse=True)[1],
            class_count=len(dataset.classes),
            classes=dataset.classes,
            _shared={} if shared is None else shared,
        )
        context = method_context(
            context, inputs, dataset.cache, dataset.manifest.videos, dataset.classes
        )
        method = variant.method(variant.parameters, context)
        method.fit(training)
        keys = variant.input_keys(dataset.flow)
        return cls(variant, method, keys, frozenset(ids), split, training, memo)

    def score(self, dataset: Dataset, ids: Sequence[str]) -> Floats:
        """Return class probabilities, a row for each id."""
        subject = f"This {self.method.name} model"
        if self.variant.input_keys(dataset.flow) != self.input_keys:
            raise InputError(f"{subject} was not trained on {dataset.preset} flow.")
        if seen := sorted(self.training_ids.intersection(ids)):
            raise InputError(f"{subject} was trained on the test videos {abbreviate(seen)}.")
        # Lists run class by class, so the order comes from the files' contents instead.
        seed = self.method.context.seed
        order = np.argsort([digest([seed, dataset.videos[video_id].sha256]) for video_id in ids])
        inputs = self.variant.inputs(dataset.flow)
        clips = _clips(dataset, [ids[index] for index in order], inputs, self.split, self.memo)
        scores = self.split.scores(self.method, self.training, clips)
        shape = (len(ids), len(dataset.classes))
        return as_probabilities(self.method, scores, shape)[np.argsort(order)]

    def state(self) -> dict[str, Array]:
        """Return what it learnt, which must be numbers, or else its saved model would not open."""
        state = {name: np.asarray(value) for name, value in self.method.state().items()}
        if objects := [name for name, array in state.items() if array.dtype.hasobject]:
            raise ActbenchError(
                f"The state of {self.method.name} must be arrays of numbers,"
                f" unlike {abbreviate(objects)}."
            )
        return state


def as_probabilities(method: Method[Any], given: Array, shape: tuple[int, int]) -> Floats:
    """Return the scores (clips, classes) that a method gave as probabilities, if they are not."""
    scores = np.asarray(given, np.float64)
    if scores.shape != shape:
        raise ActbenchError(
            f"{method.name} must give a score for every video and class, in the shape"
            f" {shape}, and it gave {scores.shape}."
        )
    if not np.isfinite(scores.max(axis=1)).all():  # the log of a probability may be -inf
        raise ActbenchError(f"{method.name} did not give a finite score for every video and class.")
    if are_probabilities(scores):
        return scores.astype(np.float32)
    method.context.reporter.note(
        f"The scores of {method.name} are not probabilities, so they are taken as logits."
    )
    return from_logits(scores)


def run_on_rank_0(work: Callable[[], T], device: str) -> T | None:
    """Return what `work` gives. Under torchrun, the other processes join its trainings instead."""
    if distributed.world_size() == 1:
        return work()
    with distributed.process_group(network_device(device)):
        if distributed.rank() == 0:
            return work()
        while message := distributed.broadcast(None):
            with suppress(DivergedError):  # rank 0 has the same loss, and reports it
                Model.fit(*cloudpickle.loads(message))
    return None
