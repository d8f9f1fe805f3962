"""The files in one run's folder. docs/storage.md gives their format."""

import hashlib
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from actbench._utils.arrays import Array
from actbench._utils.records import adapter, check_format, digest, first_problem
from actbench.errors import CacheError
from actbench.migrations.runs import pop_format_2_protocol
from actbench.runs.record import Record, Run

FORMAT = 4
RECORD, SCORES, MODEL, CURVE = "run.json", "scores.npy", "model.npz", "curve.csv"

_REMEDY = "Delete that run's folder and run it again."

Curve = Sequence[tuple[float, float]]  # each step's loss and learning rate


def scores_sha256(scores: Array) -> str:
    """Return the hash of scores as they are stored."""
    return hashlib.sha256(scores.astype("<f4").tobytes()).hexdigest()


def _checksum(fields: Mapping[str, Any], scores: Array) -> str:
    return digest([fields, scores_sha256(scores)])


def record_text(run: Run) -> str:
    """Return what a run's file `RECORD` holds."""
    fields = adapter(Record).dump_python(run.record, mode="json")
    fields["setup"] = fields.pop("config")
    fields = json.loads(json.dumps(fields))  # as it will be read
    return json.dumps({"format": FORMAT, "checksum": _checksum(fields, run.scores), **fields})


def write_run(folder: Path, run: Run, model: Mapping[str, Any] | None, curve: Curve) -> None:
    """Write a run to a new folder."""
    folder.mkdir()
    scores = run.scores.astype(np.float32)
    (folder / RECORD).write_text(record_text(run), encoding="utf-8")
    with (folder / SCORES).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(scores))
        file.write(scores.tobytes("A"))  # np.save would not say that the disk is full
    if model is not None:
        np.savez(folder / MODEL, **model)
    if curve:
        rows = [f"{step},{loss:.6g},{rate:.6g}\n" for step, (loss, rate) in enumerate(curve, 1)]
        (folder / CURVE).write_text("step,loss,learning_rate\n" + "".join(rows))


def _has_one_odd_row(scores: Array) -> bool:
    """Return whether all rows but one are probabilities, as after a flipped bit."""
    totals = scores.sum(axis=1, dtype=np.float64)
    odd = ~np.isclose(totals, 1, atol=1e-3)
    return len(scores) > 2 and odd.sum() == 1 and bool(scores[odd].any())


def _read_scores(path: Path, shape: tuple[int, int]) -> Array:
    try:
        return np.asarray(np.load(path).reshape(shape))
    except Exception as error:  # a damaged header raises many kinds
        raise CacheError(f"{path} is damaged ({error}). {_REMEDY}") from error


def read_run(folder: Path) -> Run:
    """Return the run in a folder of any released format, or raise if it has been altered."""
    path = folder / RECORD
    try:
        fields = json.loads(path.read_bytes())
        version = fields.pop("format")
        check_format(path, version, FORMAT)
        checksum = fields.pop("checksum", None)
        config = dict(fields["setup"])
        if version < 3:
            config["protocol"] = pop_format_2_protocol(config)
        record: Record = adapter(Record).validate_python({**fields, "config": config})
    except (AttributeError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise CacheError(f"{path} is damaged ({cause}). {_REMEDY}") from error
    scores = _read_scores(folder / SCORES, (len(record.ids), len(record.classes)))
    if version < 3 and checksum is None:
        is_damaged = _has_one_odd_row(scores)
    else:
        is_damaged = checksum != _checksum(fields, scores)
    if is_damaged:
        raise CacheError(
            f"The run in {folder} is damaged: {SCORES} or {RECORD} has changed since it was saved."
            f" {_REMEDY}"
        )
    return Run(record, scores)


def read_model(folder: Path) -> dict[str, Array]:
    """Return a run's model. NumPy refuses to unpickle, so only numbers can come out."""
    path = folder / MODEL
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (EOFError, FileNotFoundError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise CacheError(
            f"{path} is missing, damaged or holds more than numbers. {_REMEDY}"
        ) from error


def read_losses(folder: Path) -> Array | None:
    """Return the loss of each training step, if the run has any."""
    path = folder / CURVE
    if not path.is_file():
        return None
    try:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1, ndmin=1)
    except ValueError as error:
        raise CacheError(f"{path} is damaged ({error}). {_REMEDY}") from error
