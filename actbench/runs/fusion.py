"""A run that is a weighted mean of other runs' saved scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from actbench._utils.arrays import Floats
from actbench.errors import InputError, abbreviate
from actbench.runs.record import Part, Run, RunConfig, timestamp

VERSION = 1


def _listed(values: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, values))) or None


def fusion_config(method: str, parts: Sequence[tuple[float, RunConfig]]) -> RunConfig:
    """Return the configuration of a fusion of weighted parts."""
    first = parts[0][1]
    return RunConfig(
        dataset=first.dataset,
        dataset_digest=first.dataset_digest,
        method=method,
        version=VERSION,
        recipe=_listed(config.recipe for _, config in parts),
        parameters={},
        inputs={},
        protocol=first.protocol,
        parts=tuple(Part(config.method, config.key, weight) for weight, config in parts),
    )


def _scores_for(run: Run, ids: Sequence[str]) -> Floats:
    if run.record.ids == ids:  # which may repeat
        return run.scores
    rows = {video_id: row for row, video_id in enumerate(run.record.ids)}
    if odd := sorted(rows.keys() ^ ids):
        raise InputError(
            f"Cannot fuse {run.name}: only some parts have scores for {abbreviate(odd)}."
        )
    return run.scores[[rows[video_id] for video_id in ids]]


def fuse(config: RunConfig, name: str, parts: Sequence[Run]) -> Run:
    """Return the weighted mean of the runs of a fusion's parts, joined by video id."""
    records = [run.record for run in parts]
    weighted = [
        part.weight * _scores_for(run, records[0].ids)
        for part, run in zip(config.parts, parts, strict=True)
    ]
    made = [record.provenance for record in records]
    provenance = replace(
        made[0],
        flow=_listed(each.flow for each in made),
        pretraining=_listed(each.pretraining for each in made),
        device=_listed(each.device for each in made) or "",
        precision=_listed(each.precision for each in made),
        seconds=round(sum(each.seconds for each in made), 2),
        finished=timestamp(),
        defined_in="",
        kinetics_zero_shot=any(each.kinetics_zero_shot for each in made),
        kinetics_labels=any(record.seen_kinetics for record in records),
    )
    record = replace(
        records[0],
        config=config,
        name=name,
        control=all(record.control for record in records),
        deterministic=all(record.deterministic for record in records),
        provenance=provenance,
        choices=(),
        chosen="; ".join(f"{r.chosen} for {r.config.method}" for r in records if r.chosen),
        dependencies=(),
        nonce="",
    )
    return Run(record, np.sum(weighted, axis=0).astype(np.float32))


def up_to_date(run: Run, parts: Sequence[Run | None]) -> Run:
    """Return a run with the scores that its parts now give, if it is a fusion.

    If a part is gone the saved scores stand, and are marked if another part is newer.
    """
    record = run.record
    present = [part for part in parts if part]
    if not record.config.parts:
        return run
    if len(present) < len(parts):
        if any(part.record.provenance.finished > record.provenance.finished for part in present):
            return replace(run, alias=f"{run.name} (outdated)")
        return run
    fresh = fuse(record.config, record.name, present)
    is_alike = fresh.record.ids == record.ids and fresh.record.seen_kinetics == record.seen_kinetics
    if is_alike and np.allclose(fresh.scores, run.scores, rtol=0, atol=1e-6):
        return run
    return replace(fresh, alias=run.alias)
