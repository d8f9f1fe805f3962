"""Preparing, verifying and cleaning datasets."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from actbench._utils.code_digest import reading_code_anew
from actbench._utils.progress import Reporter
from actbench.api.arguments import PathLike, listed, map_entries, reporter_for
from actbench.workspace import Workspace

if TYPE_CHECKING:
    from actbench.datasets.dataset import Dataset
    from actbench.flow.registry import FlowChoice


@reading_code_anew()
def prepare(
    name: str,
    source: PathLike | Iterable[PathLike] | None = None,
    labels: PathLike | Iterable[PathLike] | None = None,
    flow: "FlowChoice | None" = None,
    *,
    classes: PathLike | None = None,
    mapping: Mapping[str, str] | Iterable[str] = (),
    fps: float | str | None = None,
    size: int | None = None,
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

    The dataset is as `open_dataset` gives it, so its flow is `tvl1` whenever that was prepared.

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
        size: The short side, in pixels, that larger frames are shrunk to for flow. Default: 256,
            or that of the last flow if no `flow` is given.
        save_labels: A new CSV file for your own dataset's labels, groups and folds.
        encode: Encodings to store too, for faster reading, such as `"mos-1px"` and `"xy"`.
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

    workspace = Workspace.locate(home)
    reporter = reporter_for(progress)
    given = DatasetSource(
        sources=[Path(each) for each in listed(source)],
        labels=[Path(each) for each in listed(labels or None)],
        classes=Path(classes) if classes else None,
        download=download,
        mirrors=listed(mirrors),
        mapping=map_entries(mapping),
    )
    chosen_shard = None if shard is None else Shard.parse(shard)
    with connected(scheduler, workspace, reporter) as cluster:
        options = Options(
            preset=flow,
            encodings=None if encode is None else listed(encode),
            device=device,
            workers=workers,
            partial=partial,
            skip_bad=skip_bad,
            cluster=cluster,
            shard=chosen_shard,
            fps=fps,
            size_px=size,
            save_labels=Path(save_labels).expanduser() if save_labels else None,
        )
        prepare_dataset = prepare_shard if chosen_shard else prepare_named
        manifest = prepare_dataset(workspace, name.lower(), given, reporter, options)
    if not manifest:
        return None
    dataset = Dataset(workspace, manifest)
    if manifest.preset in manifest.flows and dataset.preset != manifest.preset:
        reporter.note(
            f"The default flow is still {dataset.preset}. To use {manifest.preset}, name it with"
            " --flow, or with flow= in Python."
        )
    return dataset
