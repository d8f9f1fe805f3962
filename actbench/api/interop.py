"""Flow and scores, to and from other tools."""

from pathlib import Path
from typing import TYPE_CHECKING

from actbench._utils.code_digest import reading_code_anew
from actbench._utils.progress import Reporter
from actbench.api.arguments import PathLike, reporter_for

if TYPE_CHECKING:
    from actbench.flow.registry import FlowChoice


@reading_code_anew()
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
    return write_flow_files(source, out, options, device, workers, reporter_for(progress))
