"""Runs every family of methods on small fixed data, against the accuracies recorded here."""

import json
import shutil
from pathlib import Path

from actbench import open_dataset, prepare
from actbench.datasets.official import find_official
from actbench.errors import ActbenchError
from actbench.metrics.base import TOP1
from actbench.results.gate import load_baseline
from actbench.results.rows import make_rows
from actbench.workspace import Workspace
from tests.helpers import run_methods
from tests.regression.patterns import generate_patterns, prepare_as_published

JHMDB_CLASSES = ("golf", "pullup", "stand")
TRAINING_PER_CLASS = 10
TESTED_PER_CLASS = 8


def recorded_path(dataset):
    return Path(__file__).with_name(f"{dataset}.json")


def prepare_demo(workspace):
    return prepare("demo", device="cpu", home=workspace.root, progress=False)


def prepare_patterns(workspace):
    folder = generate_patterns(workspace.root / "videos")
    prepare_as_published(workspace, folder, "patterns", preset="none")
    return open_dataset("patterns", workspace.root)


def prepare_jhmdb_part(workspace, data):
    """Return a dataset of evenly spaced videos of three classes, from each side of split 1."""
    lists = find_official("jhmdb", [data / "jhmdb"])
    split = lists.splits[0]
    ids = []
    for side, count in ((split.train, TRAINING_PER_CLASS), (split.test, TESTED_PER_CLASS)):
        for name in JHMDB_CLASSES:
            members = sorted(video_id for video_id in side if video_id.startswith(f"{name}/"))
            ids += [members[place * len(members) // count] for place in range(count)]
    (part := workspace.root / "part").mkdir(parents=True)
    for video_id in ids:
        shutil.copy(lists.paths[video_id], part)
    options = {"partial": True, "device": "cpu", "home": workspace.root, "progress": False}
    return prepare("jhmdb", [part, data / "jhmdb" / "splits"], flow="fast", **options)


def measure(dataset, methods=()):
    """Return the recorded rows of those methods, or of all, and what they score now."""
    baseline = load_baseline(recorded_path(dataset.name))
    baseline = baseline.only(methods) if methods else baseline
    # A row's name is also how to run it, but for the flow.
    names = [row.name.replace("flow=fast", "") for row in baseline.leaderboard]
    return baseline, make_rows(run_methods(dataset, *names))


def faults(dataset, methods=()):
    """Return the rows that left their tolerance. A rise counts too, as a leak looks like one."""
    baseline, rows = measure(dataset, methods)
    return baseline.faults(rows, dataset.cache.workspace, tolerance=0, either_way=True)


def record(dataset):
    scores = {row.name: row.score(TOP1) for row in measure(dataset)[1]}
    path = recorded_path(dataset.name)
    saved = json.loads(path.read_text())["leaderboard"]
    lines = (json.dumps(row | {"top1": round(scores[row["name"]], 4)}) for row in saved)
    path.write_text('{"leaderboard": [\n' + ",\n".join(lines) + "\n]}\n")


def check(preparers, folder, recording):
    """Prepare each dataset in a new workspace below `folder`, and raise if any row fails."""
    found = []
    for name, prepare_dataset in preparers.items():
        dataset = prepare_dataset(Workspace(Path(folder, name)))
        if recording:
            record(dataset)
        found += [f"{name}: {fault}" for fault in faults(dataset)]
    if found:
        raise ActbenchError("\n".join(found))
