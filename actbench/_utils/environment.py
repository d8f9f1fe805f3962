"""The environment of the processes that actbench starts."""

import os
import sys

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")


def child_environment(**more: str) -> dict[str, str]:
    """Return variables with which a child imports what this process does, on one thread."""
    return {
        **os.environ,
        **{f"{name}_NUM_THREADS": "1" for name in _THREAD_VARIABLES},
        "OPENCV_FOR_THREADS_NUM": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        **more,
    }
