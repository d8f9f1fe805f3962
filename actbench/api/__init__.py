"""The Python API. The commands call these functions, and print.

Each imports what it needs when it is called, so that reading results never loads the rest.
"""

from actbench.api.checking import audit, compare_on_hard_clips, diagnose
from actbench.api.preparing import prepare, write_flow
from actbench.api.running import DEFAULT_SHOTS, evaluate, run
from actbench.api.saved_runs import load_results, predict

__all__ = [
    "DEFAULT_SHOTS",
    "audit",
    "compare_on_hard_clips",
    "diagnose",
    "evaluate",
    "load_results",
    "predict",
    "prepare",
    "run",
    "write_flow",
]
