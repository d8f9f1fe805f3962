"""How many planted copies `audit` finds, and how many of its finds are wrong."""

import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np

import actbench
from actbench.datasets.official import find_official
from actbench.video.decoder import Decoder
from tests.audits.planting import EDITS, plant
from tests.audits.room import take
from tests.benchmarks.measuring import show
from tests.helpers import benchmark_clips
from tests.videos import encode_video

FOLDS = 5
GENERATED_TAKES = 300


def _jhmdb(data):
    """A copy of each training clip of split 1 joins its test clips, under another name.

    The thresholds were chosen on every second class, so only the others are copied.
    """
    official = find_official("jhmdb", [data / "jhmdb"])
    split = official.splits[0]
    held_out = official.classes[1::2]
    originals = [each for each in split.train if each.partition("/")[0] in held_out]
    source_of = {f"{each}.avi": group for each, group in official.groups.items()}
    edit_of = {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (original, edit) in enumerate(zip(originals, cycle(EDITS), strict=False)):
            frames = np.stack(list(Decoder().frames(official.paths[original])))
            name = f"{original.partition('/')[0]}/copy{number}.mp4"
            plant(frames, edit, Path(folder, "copies", name), seed=number)
            source_of[name] = official.groups[original]
            edit_of[name] = edit
        Path(folder, "train.txt").write_text("\n".join(f"{each}.avi" for each in split.train))
        tested = [*(f"{each}.avi" for each in split.test), *edit_of]
        Path(folder, "test.txt").write_text("\n".join(tested))
        audit = actbench.audit(
            train=Path(folder, "train.txt"),
            test=Path(folder, "test.txt"),
            source=[data / "jhmdb/videos", Path(folder, "copies")],
            progress=False,
        )
    called = audit.splits[0].duplicates
    right = {each.test for each in called if source_of[each.test] == source_of[each.train]}
    for edit in EDITS:
        found = [name in right for name, each in edit_of.items() if each == edit]
        show(f"{edit}: % of {len(found)} copies found", 100 * np.mean(found))
    found = [name in right for name in edit_of]
    show(f"% of all {len(found)} copies found", 100 * np.mean(found), least=95)
    show(
        f"% of {len(called)} calls from another source",
        100 * (1 - len(right) / len(called)),
        most=5,
    )
    real = [each.test in right for each in called if each.test not in edit_of]
    show(f"of {len(real)} calls on real test clips, from another source", len(real) - sum(real))


def _flagged_takes(paths, folder):
    """Return how many recordings are called duplicates, with each its own group, in folds."""
    rows = [f"{path.name},{n % 2},{path.stem},{n % FOLDS}" for n, path in enumerate(paths)]
    (folder / "labels.csv").write_text("\n".join(["video,label,group,fold", *rows]))
    options = {"home": folder / "home", "progress": False}
    actbench.prepare("takes", paths[0].parent, labels=folder / "labels.csv", flow="none", **options)
    return sum(len(split.duplicates) for split in actbench.audit(**options).splits)


def _found_copies(paths, folder):
    """Return the percentage of recordings whose copy is traced to them, among all the others."""
    wanted = set()
    for number, (path, edit) in enumerate(zip(paths, cycle(EDITS), strict=False)):
        copy = plant(actbench.read_frames(path), edit, folder / f"copies/c{number}.mp4", number)
        wanted.add((copy.name, path.name))
    for side, names in zip(("test", "train"), zip(*sorted(wanted), strict=True), strict=True):
        (folder / f"{side}.csv").write_text("video,label\n" + "".join(f"{n},a\n" for n in names))
    audit = actbench.audit(
        train=folder / "train.csv",
        test=folder / "test.csv",
        source=[*{path.parent for path in paths}, folder / "copies"],
        progress=False,
    )
    found = {(suspect.test, suspect.train) for suspect in audit.splits[0].duplicates}
    return 100 * len(found & wanted) / len(wanted)


def _fixed_camera(title, paths, most):
    with tempfile.TemporaryDirectory() as folder:
        flagged = _flagged_takes(paths, Path(folder))
        show(f"{title}: of {len(paths)} separate takes, flagged", flagged, most=most)
        found = _found_copies(paths, Path(folder))
        show(f"{title}: % of {len(paths)} copies found", found, least=95)


def duplicates(data):
    """The test was tuned on UR Fall, half of JHMDB and the other real clips, not on the room."""
    _jhmdb(data)
    _fixed_camera("UR Fall", sorted((data / "urfall/videos").iterdir()), most=2)
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            encode_video(Path(folder, f"takes/{n}.mp4"), take(n, 30 + n % 40, 0.4 + n % 7 / 10))
            for n in range(GENERATED_TAKES)
        ]
        _fixed_camera("generated room", paths, most=None)
        clips = benchmark_clips(data)
        found = _found_copies(clips, Path(folder))
        show(f"UCF101 and HMDB51: % of {len(clips)} copies found", found, least=95)
