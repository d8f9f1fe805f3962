"""The report's sections on what its scores are worth: the audit, and the diagnoses."""

from contextlib import suppress

from actbench.checks.audit.findings import load_findings
from actbench.checks.audit.result import Audit
from actbench.checks.diagnose.result import Diagnosis, load_predictions
from actbench.checks.hard_clips import hard_leaderboard, is_one_frame_probe
from actbench.errors import InputError
from actbench.migrations.audits import without_outdated_splits
from actbench.protocols.registry import protocol_of
from actbench.results.leaderboard import Leaderboard
from actbench.workspace import Workspace


def saved_audit(workspace: Workspace, leaderboard: Leaderboard) -> Audit | None:
    """Return the last audit of a leaderboard's dataset and protocol, if there was one."""
    record = leaderboard.rows[0].record
    config = record.config
    findings = load_findings(
        workspace, config.dataset, config.dataset_digest, protocol_of(record).full_name
    )
    return Audit(without_outdated_splits(findings), leaderboard.rows) if findings else None


def saved_diagnoses(workspace: Workspace, leaderboard: Leaderboard) -> list[Diagnosis]:
    """Return the diagnosis of each of a leaderboard's runs that has one."""
    runs = (run for row in leaderboard.rows for run in row.runs)
    saved = ((run, load_predictions(workspace, run)) for run in runs)
    return [Diagnosis(run, predictions.labels) for run, predictions in saved if predictions]


def on_hard_clips(leaderboard: Leaderboard) -> Leaderboard | None:
    """Return the leaderboard on the clips that its best one-frame probe gets wrong, if any."""
    probe = next((row for row in leaderboard.rows if is_one_frame_probe(row.record)), None)
    with suppress(InputError):  # there is nothing else to rank, or too little to rank it on
        return hard_leaderboard(leaderboard.rows, probe) if probe else None
    return None
