"""What earlier runs and audits lack, or hold in another form. docs/storage.md gives the formats."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from actbench._utils.arrays import Array
from actbench.errors import InputError, abbreviate, command

_XCLIP_ON_HUB = "microsoft/xclip-"


def upgrade_record(fields: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Return the fields of a run's record as today's format has them. `fields` is not changed."""
    config = dict(fields["setup"])
    if version < 3:
        config["protocol"] = _format_2_protocol(config)
    provenance = dict(fields["provenance"])
    # What is not known stays None, as the backbone's files may be found again.
    if provenance.get("kinetics_labels") is None and (
        provenance.get("kinetics_zero_shot") or had_kinetics_labels(config["parameters"])
    ):
        provenance["kinetics_labels"] = True
    return {**fields, "setup": config, "provenance": provenance}


def _format_2_protocol(config: Mapping[str, Any]) -> dict[str, Any]:
    if config.get("pairs"):
        return {"name": "pairs", "parameters": config["pairs"]}
    return {"name": "validation" if config.get("validation") else "official"}


def had_kinetics_labels(parameters: Mapping[str, Any]) -> bool:
    """Return whether a run's backbone is known to have had them. The network is not used.

    A config counts only if it is still here as the run had it, in a folder or in the hub's cache.
    """
    name = parameters.get("backbone")
    if not isinstance(name, str) or not parameters.get("pretrained"):
        return False
    from actbench.encoders import hub
    from actbench.encoders.spec import TORCHVISION_MODELS, absolute, has_kinetics_labels

    if name.partition(".")[0] in TORCHVISION_MODELS:
        return not parameters.get("weights")
    if name.startswith(_XCLIP_ON_HUB):
        return True
    with suppress(InputError, OSError, ValueError):  # it has gone, or is no longer a model
        if folder_digest := parameters.get("backbone_digest"):
            folder = absolute(name)
            config = hub.read_settings(folder, "", "config.json")
            return has_kinetics_labels(config) and hub.read_config(folder, "")[1] == folder_digest
        if revision := parameters.get("revision"):
            return has_kinetics_labels(hub.cached_config(name, revision))
    return False


def is_intact_without_checksum(scores: Array, version: int) -> bool:
    """Return whether a run that has no checksum can be trusted. Only formats 1 and 2 may lack one.

    A flipped bit shows as a single row of scores that is not probabilities.
    """
    if version >= 3:
        return False
    is_odd = ~np.isclose(scores.sum(axis=1, dtype=np.float64), 1, atol=1e-3)
    has_one_odd_row = len(scores) > 2 and is_odd.sum() == 1 and scores[is_odd].any()
    return not has_one_odd_row


def unchecked_code_note(record: Any, codes: Sequence[str]) -> str:
    """Return a note if a run has a user's code, which formats 1 to 3 digested by other rules."""
    if record.dependencies is not None or not codes:
        return ""
    return (
        f"An earlier release saved {record.name}, so its code cannot be checked."
        " To be sure of it, run it again."
    )


def format_1_groups(
    tested: Sequence[tuple[Sequence[str], Sequence[str]]], prepared: Mapping[str, str]
) -> tuple[list[tuple[str, ...]], list[str]]:
    """Return the source groups of some runs' test videos, which format 1 lacks, and any note.

    Args:
        tested: Each run's test ids and their groups, if it has them.
        prepared: The group of each video in the dataset as it is now, by its id.
    """
    known = dict(prepared)
    for ids, groups in tested:
        known.update(zip(ids, groups, strict=False))
    unknown = {video_id for ids, _ in tested for video_id in ids}.difference(known)
    note = f"The sources of {len(unknown):,} videos are not known, so each counts as its own."
    filled = [tuple(known.get(video_id, video_id) for video_id in ids) for ids, _ in tested]
    return filled, [note] if unknown else []


def without_outdated_splits(findings: Any) -> Any:
    """Return an audit's `Findings` without the splits on which format 1 may have been wrong.

    A later audit replaces only the splits that it checks, so a file of any format may have some.
    """
    outdated = [
        split
        for split in findings.splits
        if split.duplicates is not None and split.same_view is None and split.suspects
    ]
    if not outdated:
        return findings
    splits = tuple(split for split in findings.splits if split not in outdated)
    note = (
        f"The audit of {abbreviate(split.title for split in outdated)} is not shown, as an earlier"
        f" release made it, which took a shared view for a copy. Run `{command('audit')}` again."
    )
    return replace(findings, splits=splits, notes=(*findings.notes, note) if splits else (note,))
