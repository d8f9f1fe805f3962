"""A run that is a weighted mean of other runs' saved scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from actbench._utils.arrays import Floats
from actbench.errors import InputError, abbreviate
from actbench.runs.record import Part, Run, RunConfig, timestamp

VERSION = 1


def _joined(values: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, values))) or None


def fusion_config(method: str, parts: Sequence[tuple[float, RunConfig]]) -> RunConfig:
    """Return the configuration of a fusion of weighted parts."""
    first = parts[0][1]
    return RunConfig(
        dataset=first.dataset,
        dataset_digest=first.dataset_digest,
        method=method,
        version=VERSION,
        recipe=_joined(config.recipe for _, config in parts),
        parameters={},
        inputs={},
        protocol=first.protocol,
        parts=tuple(Part(config.method, config.key, weight) for weight, config in parts),
    )


def _scores_for(run: Run, ids: Sequence[str]) -> Floats:
    if run.record.ids == ids:  # which may repeat
        return run.scores
    rows = {video_id: row for row, video_id in enumerate(run.record.ids)}
    if unshared := sorted(rows.keys() ^ ids):
        raise InputError(
            f"Cannot fuse {run.name}: only some parts have scores for {abbreviate(unshared)}."
        )
    return run.scores[[rows[video_id] for video_id in ids]]


def fuse(config: RunConfig, name: str, parts: Sequence[Run]) -> Run:
    """Return the weighted mean of the runs of a fusion's parts, joined by video id."""
    records = [run.record for run in parts]
    weighted = [
        part.weight * _scores_for(run, records[0].ids)
        for part, run in zip(config.parts, parts, strict=True)
    ]
    origins = [record.provenance for record in records]
    provenance = replace(
        origins[0],
        flow=_joined(origin.flow for origin in origins),
        pretraining=_joined(origin.pretraining for origin in origins),
        device=_joined(origin.device for origin in origins) or "",
        precision=_joined(origin.precision for origin in origins),
        seconds=round(sum(origin.seconds for origin in origins), 2),
        finished=timestamp(),
        defined_in="",
        kinetics_zero_shot=any(origin.kinetics_zero_shot for origin in origins),
        kinetics_labels=any(record.seen_kinetics for record in records),
    )
    choices = [f"{record.chosen} for {record.config.method}" for record in records if record.chosen]
    record = replace(
        records[0],
        config=config,
        name=name,
        control=all(record.control for record in records),
        deterministic=all(record.deterministic for record in records),
        provenance=provenance,
        choices=(),
        chosen="; ".join(choices),
        dependencies=(),
        nonce="",
    )
    return Run(record, np.sum(weighted, axis=0).astype(np.float32))


def follows_parts(fusion: Run, parts: Sequence[Run]) -> bool:
    """Return whether a saved fusion is what the runs of its parts now give."""
    saved = fusion.record
    fresh = fuse(saved.config, saved.name, parts)
    return (
        fresh.record.ids == saved.ids
        and fresh.record.seen_kinetics == saved.seen_kinetics
        and np.allclose(fresh.scores, fusion.scores, rtol=0, atol=1e-6)
    )
