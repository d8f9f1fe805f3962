"""Reading saved runs, and labelling new videos with them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from actbench._utils.code_digest import reading_code_anew
from actbench._utils.progress import Reporter
from actbench.api.arguments import PathLike, listed, method_name, reporter_for, split_numbers_of
from actbench.protocols.registry import ProtocolChoice, dataset_title, split_title
from actbench.results.selection import Selection, find_run
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.experiment.names import MethodChoice
    from actbench.experiment.prediction import Prediction
    from actbench.flow.registry import FlowChoice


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
    from actbench.datasets.flows import computed_flow
    from actbench.experiment import prediction
    from actbench.experiment.new_clips import Windows
    from actbench.methods.base import Context
    from actbench.parallel.devices import check_device
    from actbench.readers.contents import videos_below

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
        f"Using {found.name} on {dataset_title(found)}, {split_title(record)}, seed {record.seed}."
    )
    with workspace.using(reporter):
        context = Context(record.seed, device, reporter)
        return prediction.predict(workspace, found, paths, context, windows, given_flow)
