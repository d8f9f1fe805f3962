"""The names that are now in `runs.store`."""

from actbench.runs.store import MODEL as MODEL
from actbench.runs.store import read_losses as read_losses
from actbench.runs.store import read_model as read_model
from actbench.runs.store import read_run as read_run
from actbench.runs.store import scores_sha256 as scores_sha256
