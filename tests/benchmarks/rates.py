"""The demo's `temporal` model, on its test scenes filmed at other rates."""

import tempfile
from pathlib import Path

import numpy as np

from actbench import open_dataset, predict, prepare, run
from actbench.datasets.demo import DEMO_FPS, film
from actbench.workspace import Workspace
from tests.benchmarks.measuring import show
from tests.videos import encode_video

RATES = (25, 50, 60, 30, 15)


def frame_rate(data):
    """Frames whose file claims the model's rate show what it scores with no resampling."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "home"))
        options = {"home": workspace.root, "device": "cpu", "progress": False}
        prepare("demo", **options)
        run("temporal[tiny]", splits=[1], seeds=[0], **options)
        ids = open_dataset(home=workspace.root).splits[1].test

        def right(fps, claimed_fps):
            paths = [Path(folder, f"{fps}-{claimed_fps}", f"{each}.mp4") for each in ids]
            for path in paths:
                scene = int(path.stem.removeprefix("scene"))
                frames = np.stack(list(film(scene, path.parent.name, fps)))
                encode_video(path, frames, rate=claimed_fps)
            found = predict("temporal", paths, **options)
            return sum(each.label == Path(each.video).parent.name for each in found)

        for fps in RATES:
            show(f"{fps} fps: right of {len(ids)}", right(fps, fps))
            if fps != DEMO_FPS:
                show(f"{fps} fps, not resampled: right of {len(ids)}", right(fps, DEMO_FPS))
