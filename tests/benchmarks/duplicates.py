"""How many planted copies `audit` finds in JHMDB, and how many of its finds are wrong."""

import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np

import actbench
from actbench.datasets.official import find_official
from actbench.video.decoder import Decoder
from tests.audits.planting import EDITS, plant
from tests.benchmarks.measuring import show


def duplicates(data):
    """A copy of each training clip of split 1 joins its test clips, under another name.

    The threshold was chosen on every second class, so only the others are copied.
    """
    official = find_official("jhmdb", [data / "jhmdb"])
    split = official.lists.splits[0]
    held_out = official.lists.classes[1::2]
    originals = [each for each in split.train if each.partition("/")[0] in held_out]
    source_of = {f"{each}.avi": group for each, group in official.lists.groups.items()}
    edit_of = {}
    with tempfile.TemporaryDirectory() as folder, Decoder() as decoder:
        for number, (original, edit) in enumerate(zip(originals, cycle(EDITS), strict=False)):
            frames = np.stack(list(decoder.frames(official.paths[original])))
            name = f"{original.partition('/')[0]}/copy{number}.mp4"
            plant(frames, edit, Path(folder, "copies", name), seed=number)
            source_of[name] = official.lists.groups[original]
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
