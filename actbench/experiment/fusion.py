"""A run that is a weighted mean of other runs' saved scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from actbench._utils.arrays import Floats
from actbench.errors import InputError, some
from actbench.experiment.runs import Part, Run, RunConfig, timestamp

VERSION = 1


def _listed(values: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, values))) or None


def fusion_setup(method: str, parts: Sequence[tuple[float, RunConfig]]) -> RunConfig:
    first = parts[0][1]
    return RunConfig(
        dataset=first.dataset,
        dataset_digest=first.dataset_digest,
        method=method,
        version=VERSION,
        recipe=_listed(setup.recipe for _, setup in parts),
        parameters={},
        inputs={},
        validation=first.validation,
        pairs=first.pairs,
        parts=tuple(Part(setup.method, setup.key, weight) for weight, setup in parts),
    )


def _scores_for(run: Run, ids: Sequence[str]) -> Floats:
    rows = {video_id: row for row, video_id in enumerate(run.record.ids)}
    if odd := sorted(rows.keys() ^ ids):
        raise InputError(
            f"Cannot fuse {run.record.name}: only some parts have scores for {some(odd)}."
        )
    return run.scores[[rows[video_id] for video_id in ids]]


def fuse(setup: RunConfig, name: str, parts: Sequence[tuple[float, Run]]) -> Run:
    """Scores are joined by id."""
    records = [run.record for _, run in parts]
    scores = np.sum([weight * _scores_for(run, records[0].ids) for weight, run in parts], axis=0)
    made = [record.provenance for record in records]
    provenance = replace(
        made[0],
        flow=_listed(each.flow for each in made),
        pretraining=_listed(each.pretraining for each in made),
        device=_listed(each.device for each in made) or "",
        precision=_listed(each.precision for each in made),
        seconds=round(sum(each.seconds for each in made), 2),
        finished=timestamp(),
    )
    control = all(record.control for record in records)
    record = replace(records[0], setup=setup, name=name, control=control, provenance=provenance)
    return Run(record, scores.astype(np.float32))
