"""The Python API: prepare, run, evaluate, load_results and predict. The commands call these.

Each imports what it needs when it is called, so that reading results never loads the rest.
"""

import functools
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actbench._utils.code_digest import forget_code_digests
from actbench._utils.progress import Reporter, TqdmReporter
from actbench.errors import InputError
from actbench.experiment.tasks import MAX_SEED, load_task
from actbench.protocols.registry import DEFAULT_PROTOCOL, ProtocolChoice, get_protocol
from actbench.results.results import Results
from actbench.results.selection import DatasetRuns, Selection, find_run
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.experiment.names import MethodChoice
    from actbench.experiment.prediction import Prediction
    from actbench.flow.registry import FlowChoice
    from actbench.parallel.cluster import Cluster
    from actbench.results.evaluation import Evaluation

PathLike = str | os.PathLike[str]

DEFAULT_SHOTS = (2, 4, 8, 16)


def _listed(values: Any) -> list[Any]:
    """Return one value, several or none as a list."""
    if values is None:
        return []
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    return list(values)


def _numbers(values: int | Iterable[int] | None, what: str) -> list[int]:
    """Return whole numbers, each once."""
    try:
        numbers = [operator.index(value) for value in _listed(values)]
    except TypeError as error:
        raise InputError(f"{what} must be whole numbers, not {values!r}.") from error
    if any(not 0 <= number <= MAX_SEED for number in numbers):
        raise InputError(f"{what} must be from 0 to {MAX_SEED:,}, not {values!r}.")
    return list(dict.fromkeys(numbers))


def _splits(
    splits: int | Iterable[int] | str | None, otherwise: list[int] | None
) -> list[int] | None:
    """Return the numbers of the splits, or None for all."""
    if isinstance(splits, str) and splits == "all":
        return None
    return _numbers(splits, "splits") or otherwise  # type: ignore[arg-type]


def _reporter(progress: bool | Reporter) -> Reporter:
    if isinstance(progress, Reporter):
        return progress
    return TqdmReporter() if progress else Reporter()


def _name(method: "MethodChoice") -> str:
    if isinstance(method, str):
        return method
    from actbench.methods.registry import METHODS

    return METHODS.adopt(method).name


def prepare(
    name: str,
    source: PathLike | Iterable[PathLike] | None = None,
    labels: PathLike | Iterable[PathLike] | None = None,
    flow: "FlowChoice | None" = None,
    *,
    classes: PathLike | None = None,
    mapping: Mapping[str, str] | Iterable[str] = (),
    fps: float | str | None = None,
    save_labels: PathLike | None = None,
    encode: str | Iterable[str] | None = None,
    mirrors: str | Iterable[str] = (),
    download: bool = False,
    partial: bool = False,
    skip_bad: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> "Dataset | None":
    """Get a dataset, check it, decode it, cache its flow, and return it. Nothing is done twice.

    Args:
        name: `"ucf101"`, `"hmdb51"`, `"jhmdb"`, or a name for your own.
        source: Folders or archives. Default: the last ones, or else a download.
        labels: Tables or lists of videos and their labels. Default: the last ones, or else
            class folders.
        flow: A preset, an estimator such as `"raft"`, `"FILE.py:CLASS"` or a subclass of
            `actbench.plugin.FlowEstimator`, or `"none"`. Default: the last one, or else `"tvl1"`.
        classes: A file of the classes' names, for labels that are numbers.
        mapping: The role of each column or folder that would be unclear, by its name.
        fps: The frame rate of your own dataset, `"auto"` for its commonest, or `"native"` to keep
            every frame. Default: the last one, or else `"auto"`.
        save_labels: A new CSV file for your own dataset's labels, groups and folds.
        encode: Encodings to store too, for faster reading: `"mos"`, `"xy"`.
        mirrors: Web folders of the archives, which are tried first.
        download: Whether to download, though a source was given last time.
        partial: Whether to accept a subset of the videos.
        skip_bad: Whether to leave out the videos that fail.
        device: As for `run`.
        workers: Videos at a time. Default: one a core, or 16 a GPU.
        scheduler: As for `run`.
        shard: `"I/N"`, to do only share I of N. It returns None until the last share is done.
        home: The workspace.
        progress: Whether to show progress on standard error.
    """
    from actbench.datasets.dataset import Dataset
    from actbench.datasets.locate import DatasetSource
    from actbench.datasets.prepare import Options, prepare_named, prepare_shard
    from actbench.parallel.cluster import connected
    from actbench.parallel.shard import Shard

    forget_code_digests()
    workspace = Workspace.locate(home)
    reporter = _reporter(progress)
    if isinstance(mapping, Mapping):
        mapping = [f"{column}={role}" for column, role in mapping.items()]
    given = DatasetSource(
        sources=[Path(each) for each in _listed(source)],
        labels=[Path(each) for each in _listed(labels or None)],
        classes=Path(classes) if classes else None,
        download=download,
        mirrors=_listed(mirrors),
        mapping=_listed(mapping),
    )
    chosen_shard = None if shard is None else Shard.parse(shard)
    with connected(scheduler, workspace, reporter) as cluster:
        options = Options(
            preset=flow,
            encodings=None if encode is None else _listed(encode),
            device=device,
            workers=workers,
            partial=partial,
            skip_bad=skip_bad,
            cluster=cluster,
            shard=chosen_shard,
            fps=fps,
            save_labels=Path(save_labels).expanduser() if save_labels else None,
        )
        prepare_dataset = prepare_shard if chosen_shard else prepare_named
        manifest = prepare_dataset(workspace, name.lower(), given, reporter, options)
    if not manifest:
        return None
    return Dataset(
        workspace, manifest, manifest.preset if manifest.preset in manifest.flows else None
    )


def _workspace(dataset: "str | Dataset | None", home: PathLike | None) -> Workspace:
    """Return the workspace at `home`, or else that of a dataset that is open, or the default."""
    if home or dataset is None or isinstance(dataset, str):
        return Workspace.locate(home)
    return dataset.cache.workspace


def _open_current(
    dataset: "str | Dataset | None", workspace: Workspace, flow: "FlowChoice | None"
) -> "Dataset":
    """Return a dataset as it is prepared now, or raise if its files have changed since."""
    from actbench.datasets.dataset import Dataset, open_dataset
    from actbench.datasets.freshness import check_current

    if isinstance(dataset, Dataset):
        opened = open_dataset(dataset.name, workspace.root, flow or dataset.preset)
    else:
        opened = open_dataset(dataset, workspace.root, flow)
    check_current(workspace, opened.manifest)
    return opened


def _default_recipe(device: str, cluster: "Cluster | None", reporter: Reporter) -> str:
    from actbench._utils.devices import devices

    (chosen,) = cluster.each([functools.partial(devices, device)]) if cluster else [devices(device)]
    if chosen == ["cpu"]:
        reporter.note("Using the recipe small, as no CUDA GPU is in use. See --recipe.")
        return "small"
    reporter.note("Using the recipe paper, as a CUDA GPU is in use. See --recipe.")
    return "paper"


def run(
    methods: "MethodChoice | Iterable[MethodChoice] | None" = None,
    dataset: "str | Dataset | None" = None,
    protocol: ProtocolChoice | None = None,
    splits: int | Iterable[int] | str | None = None,
    seeds: int | Iterable[int] | None = None,
    *,
    task: PathLike | None = None,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    flow: "FlowChoice | None" = None,
    force: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    shard: str | None = None,
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> Results:
    """Train and evaluate methods, save their runs, and return them. Saved ones are reused.

    Args:
        methods: Names such as `"mos[epochs=5]"`, `"a+2*b"` or `"FILE.py:CLASS"`, or subclasses of
            `actbench.plugin.Method`.
        dataset: A prepared dataset or its name. Default: the only one.
        protocol: A name such as `"pairs[folds=5]"`, or a `Protocol`. Default: `"official"`.
        splits: Numbers from 1, or `"all"`, which is the default.
        seeds: Default: 0.
        task: A task's name or file, in place of `methods` and `dataset`. Arguments override it.
        recipe: For the methods that have recipes. Default: `"paper"` on CUDA, else `"small"`.
        settings: Parameters for the methods that have them. Under `"validation"`, a list of
            values is a sweep.
        flow: A preset, an estimator or an import. Default: the prepared one.
        force: Whether to train again what has been saved, and replace it.
        device: `"cpu"`, `"cuda"`, `"cuda:N"`, `"mps"`, or `"auto"` for any GPU.
        scheduler: The address of a Dask scheduler whose workers do the work.
        shard: `"I/N"`, to do only share I of N.
        home: The workspace. Default: ACTBENCH_HOME, else the user's data folder.
        progress: Whether to show progress and each score on standard error.
    """
    from actbench._utils.devices import check_device
    from actbench.experiment.ddp_worker import as_rank_0
    from actbench.experiment.executor import Executor
    from actbench.experiment.imported import imported_names
    from actbench.experiment.names import make_entries
    from actbench.experiment.plan import Experiment
    from actbench.experiment.summary import reported
    from actbench.parallel import distributed
    from actbench.parallel.cluster import connected
    from actbench.parallel.shard import Shard

    forget_code_digests()
    check_device(device)
    reporter = _reporter(progress) if distributed.rank() == 0 else Reporter()
    names: list[MethodChoice] = _listed(methods)
    values = {key.lower(): value for key, value in (settings or {}).items()}
    chosen_seeds = _numbers(seeds, "seeds")
    chosen_task = load_task(task) if task else None
    if chosen_task:
        if names or dataset:
            raise InputError("A task names its own methods and dataset. Leave them out.")
        names = list(chosen_task.methods)
        dataset = chosen_task.dataset
        protocol = protocol or chosen_task.protocol
        recipe = recipe or chosen_task.recipe
        values = {**chosen_task.settings, **values}
        chosen_seeds = chosen_seeds or _numbers(chosen_task.seeds, "seeds")
    if not names:
        raise InputError("Name a method, or a task with --task. `actbench list` shows both.")
    if scheduler and distributed.world_size() > 1:
        raise InputError("Use torchrun or --scheduler, not both.")
    chosen_protocol = get_protocol(protocol or DEFAULT_PROTOCOL)
    chosen_shard = None if shard is None else Shard.parse(shard)
    workspace = _workspace(dataset, home)

    with workspace.using(reporter), connected(scheduler, workspace, reporter) as cluster:
        opened = _open_current(dataset, workspace, flow)
        entries = make_entries(
            names,
            recipe and recipe.lower(),
            values,
            default_recipe=functools.cache(
                functools.partial(_default_recipe, device, cluster, reporter)
            ),
            imported=imported_names(opened),
            may_sweep=chosen_protocol.for_tuning,
        )
        experiment = Experiment(
            dataset=opened,
            protocol=chosen_protocol,
            entries=entries,
            split_numbers=_splits(splits, chosen_task.splits if chosen_task else None),
            seeds=chosen_seeds or [0],
        )
        executor = Executor(device, reporter, cluster, chosen_shard, force)
        runs = as_rank_0(lambda: reported(executor.run(experiment), reporter), device)
    if not runs:
        return Results(workspace, [])
    wanted = Selection(
        names=() if chosen_task else list(dict.fromkeys(each.name for each in runs)),
        task=chosen_task and chosen_task.model_copy(update={"recipe": recipe}),
        protocol=chosen_protocol,
    )
    return Results(workspace, [(DatasetRuns(runs, opened.manifest), wanted)])


def evaluate(
    model: Any,
    dataset: "str | Dataset | None" = None,
    splits: int | Iterable[int] | str | None = None,
    shots: int | Iterable[int] = DEFAULT_SHOTS,
    *,
    settings: Mapping[str, Any] | None = None,
    force: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> "Evaluation":
    """Judge a frozen model by probe, kNN, retrieval, zero-shot and few-shot, from one pass.

    Each line of the table that it returns is made of saved runs.

    Args:
        model: A backbone: a name, a folder, `"FILE.py:NAME"` or a torch module.
        dataset: A prepared dataset or its name. Default: the only one.
        splits: Numbers of the dataset's splits. Default: all.
        shots: Each k of few-shot.
        settings: Parameters of `probe`, `knn` and `zero-shot`.
        force: As for `run`.
        device: As for `run`.
        scheduler: As for `run`.
        home: The workspace.
        progress: Whether to show progress and each score on standard error.
    """
    from actbench._utils.devices import check_device
    from actbench.experiment.executor import Executor
    from actbench.experiment.suite import plan_cells
    from actbench.experiment.summary import reported
    from actbench.parallel.cluster import connected
    from actbench.results.evaluation import Evaluation

    forget_code_digests()
    check_device(device)
    reporter = _reporter(progress)
    values = {key.lower(): value for key, value in (settings or {}).items()}
    if "backbone" in values:
        raise InputError("The model is the backbone. Leave that setting out.")
    values["backbone"] = model
    workspace = _workspace(dataset, home)
    with workspace.using(reporter), connected(scheduler, workspace, reporter) as cluster:
        opened = _open_current(dataset, workspace, flow=None)
        chosen_shots = _numbers(shots, "shots")
        cells, notes = plan_cells(opened, values, chosen_shots, _splits(splits, None), reporter)
        executor = Executor(device, reporter, cluster, force=force)
        finished = (each for cell in cells for each in executor.run(cell.experiment))
        runs = iter(reported(finished, reporter))
    by_cell = {cell: list(islice(runs, len(cell.experiment.splits))) for cell in cells}
    return Evaluation.of(by_cell, opened, notes)


def load_results(
    dataset: str | Sequence[str] | None = None,
    methods: "MethodChoice | Iterable[MethodChoice] | None" = None,
    protocol: ProtocolChoice | None = None,
    splits: int | Iterable[int] | str | None = None,
    *,
    task: PathLike | None = None,
    home: PathLike | None = None,
) -> Results:
    """Return saved runs.

    Args:
        dataset: A name, `"NAME@VERSION"` for an earlier version, or several names, which then are
            the blocks of a test. Default: the only one that has runs.
        methods: Names of methods or rows, or classes. Default: all.
        protocol: Default: all.
        splits: Default: all.
        task: A task's name or file, for its dataset, protocol, methods and published figures.
        home: The workspace.
    """
    forget_code_digests()
    workspace = Workspace.locate(home)
    datasets: list[str | None] = list(dict.fromkeys(name.lower() for name in _listed(dataset)))
    chosen_task = load_task(task) if task else None
    if chosen_task:
        if any(name and name.partition("@")[0] != chosen_task.dataset for name in datasets):
            raise InputError("A task names its own dataset. Give --task or --dataset, not both.")
        datasets = datasets or [chosen_task.dataset]
        protocol = protocol or chosen_task.protocol
    loaded = []
    for name in datasets or [None]:
        wanted = Selection(
            dataset=name,
            names=[_name(method) for method in _listed(methods)],
            splits=_splits(splits, chosen_task.splits if chosen_task else None),
            task=chosen_task,
            protocol=protocol,
        )
        runs = DatasetRuns.load(workspace, wanted.dataset_name)
        runs.matching(wanted)  # so that a wrong name fails here
        loaded.append((runs, wanted))
    return Results(workspace, loaded)


def predict(
    method: "MethodChoice",
    videos: PathLike | Iterable[PathLike],
    dataset: str | None = None,
    *,
    protocol: ProtocolChoice | None = None,
    split: int | None = None,
    seed: int | None = None,
    flow: "FlowChoice | None" = None,
    window: float | None = None,
    stride: float | None = None,
    device: str = "auto",
    home: PathLike | None = None,
    progress: bool | Reporter = True,
) -> "list[Prediction]":
    """Return the `video`, `label` and `scores` by class that a saved run gives each video file.

    Args:
        method: The name of a method or a row that has been run, or a method's class.
        videos: One file or folder, or several.
        dataset: The one that it was run on, or `"NAME@VERSION"`. Default: the only one.
        protocol: The one that it was run under. Default: `"official"`, or else the only one.
        split: Default: the lowest that was run.
        seed: Default: the lowest that was run.
        flow: The run's flow estimator, if it is not installed or its weights have moved.
        window: A length in seconds. Each window of a video then gets its own prediction, with its
            `start` and `end`.
        stride: The seconds from one window's start to the next. Default: `window`.
        device: As for `run`.
        home: The workspace.
        progress: Whether to show progress on standard error.
    """
    from actbench._utils.devices import check_device
    from actbench.datasets.contents import videos_below
    from actbench.datasets.flows import computed_flow
    from actbench.experiment import prediction
    from actbench.experiment.new_clips import Windows
    from actbench.methods.base import Context

    forget_code_digests()
    check_device(device)
    workspace = Workspace.locate(home)
    reporter = _reporter(progress)
    windows = Windows.of(window, stride)
    given = [Path(video).expanduser() for video in _listed(videos)]
    paths = [video for path in given for video in videos_below(path, reporter)]
    if not paths:
        return []
    wanted = Selection(dataset, [_name(method)], _splits(split, None), protocol=protocol)
    _, given_flow = computed_flow(flow) if flow else (None, None)
    found = find_run(workspace, wanted, seed)
    record = found.record
    reporter.note(
        f"Using {found.name} on {found.dataset_title}, {record.split_title}, seed {record.seed}."
    )
    with workspace.using(reporter):
        context = Context(record.seed, device, reporter)
        return prediction.predict(workspace, found, paths, context, windows, given_flow)


def write_flow(
    source: PathLike,
    out: PathLike,
    format: str = "npy",
    flow: "FlowChoice" = "tvl1",
    *,
    size: int | None = None,
    bound: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool | Reporter = True,
) -> dict[Path, Path]:
    """Write the flow of a video or a folder of videos, and return each video's output.

    It needs no dataset and no workspace, and keeps what an earlier call has finished.

    Args:
        source: A video, a folder of its frames, or a folder with videos at any depth.
        out: The folder to write to.
        format: `"npy"`, `"flo"`, `"jpg"` or `"video"`.
        flow: As for `prepare`.
        size: The short side to shrink frames to. Default: their own.
        bound: The flow in pixels that is 255 in `"jpg"`, or full colour in `"video"`.
        device: As for `run`.
        workers: As for `prepare`.
        progress: Whether to show progress on standard error.
    """
    from actbench.interop.flow_files import FlowOptions, write_flow_files

    options = FlowOptions(format, flow, short_side_px=size, bound_px=bound)
    source = Path(source).expanduser()
    out = Path(out).expanduser()
    return write_flow_files(source, out, options, device, workers, _reporter(progress))
