from dataclasses import replace

import numpy as np
import pytest

from actbench.runs.record import Provenance, Record, Run, RunConfig
from actbench.runs.store import save_runs

LABELS = (0, 0, 0, 1, 2)  # the fourth class has no test video


@pytest.fixture
def save(workspace):
    def save(
        name,
        right,
        split=1,
        seed=0,
        control=False,
        day=1,
        groups="vwxyz",
        backwards=False,
        split_digest="",
        deterministic=False,
        seconds=1,
        **config,
    ):
        """`right` has a 1 for each test video that the run gets right."""
        order = slice(None, None, -1 if backwards else 1)
        record = Record(
            config=replace(RunConfig("toy", "digest", name, 1, None, {}, {}), **config),
            name=name,
            control=control,
            partial=False,
            generated=False,
            split=split,
            split_digest=split_digest or str(split),
            seed=seed,
            provenance=Provenance(None, None, "cpu", seconds, f"2026-01-0{day}", {}),
            classes=("a", "b", "c", "d"),
            training_ids=(),
            ids=tuple("vwxyz")[order],
            labels=LABELS[order],
            groups=tuple(groups)[order],
            deterministic=deterministic,
        )
        predictions = [label if hit == "1" else 3 for label, hit in zip(LABELS, right, strict=True)]
        save_runs(workspace, [Run(record, np.eye(4, dtype=np.float32)[predictions[order]])])

    return save
