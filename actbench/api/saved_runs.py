"""Reading saved runs, and labelling new videos with them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from actbench._utils.code_digest import reading_code_anew
from actbench._utils.progress import Reporter
from actbench.api.arguments import PathLike, listed, method_name, reporter_for, split_numbers_of
from actbench.errors import InputError
from actbench.experiment.tasks import load_task
from actbench.protocols.registry import ProtocolChoice
from actbench.results.across_datasets import with_shared_names
from actbench.results.results import Results
from actbench.results.selection import DatasetRuns, Selection, find_run
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.experiment.names import MethodChoice
    from actbench.experiment.prediction import Prediction
    from actbench.flow.registry import FlowChoice


@reading_code_anew()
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
    workspace = Workspace.locate(home)
    datasets: list[str | None] = list(dict.fromkeys(name.lower() for name in listed(dataset)))
    chosen_task = load_task(task) if task else None
    if chosen_task:
        if any(name and name.partition("@")[0] != chosen_task.dataset for name in datasets):
            raise InputError("A task names its own dataset. Give --task or --dataset, not both.")
        datasets = datasets or [chosen_task.dataset]
        protocol = protocol or chosen_task.protocol
    names = [method_name(method) for method in listed(methods)]
    loaded = []
    for name in datasets or [None]:
        wanted = Selection(
            dataset=name,
            names=names,
            splits=split_numbers_of(splits, chosen_task.splits if chosen_task else None),
            task=chosen_task,
            protocol=protocol,
        )
        loaded.append((DatasetRuns.load(workspace, wanted.dataset_name), wanted))
    if len(loaded) > 1 and names:
        loaded = with_shared_names(workspace, loaded)
    for runs, wanted in loaded:
        runs.matching(wanted)  # so that a wrong name fails here
    return Results(workspace, loaded)


@reading_code_anew()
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

    check_device(device)
    workspace = Workspace.locate(home)
    reporter = reporter_for(progress)
    windows = Windows.of(window, stride)
    given = [Path(video).expanduser() for video in listed(videos)]
    paths = [video for path in given for video in videos_below(path, reporter)]
    if not paths:
        return []
    wanted = Selection(dataset, [method_name(method)], split_numbers_of(split), protocol=protocol)
    _, given_flow = computed_flow(flow) if flow else (None, None)
    found = find_run(workspace, wanted, seed)
    record = found.record
    reporter.note(
        f"Using {found.name} on {found.dataset_title}, {record.split_title}, seed {record.seed}."
    )
    with workspace.using(reporter):
        context = Context(record.seed, device, reporter)
        return prediction.predict(workspace, found, paths, context, windows, given_flow)
