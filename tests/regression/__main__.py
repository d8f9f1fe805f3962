"""`python -m tests.regression [--record]`. Each dataset gets a process and a new workspace."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from actbench.errors import ActbenchError
from actbench.parallel.process import run_in_subprocesses
from tests.helpers import DATA_VARIABLE
from tests.regression import gate

if __name__ == "__main__":
    datasets = {"demo": gate.prepare_demo}
    if data := os.environ.get(DATA_VARIABLE):
        datasets["jhmdb"] = partial(gate.prepare_jhmdb_part, data=Path(data))
    else:
        print(f"Leaving out JHMDB, as {DATA_VARIABLE} is not set.")
    with tempfile.TemporaryDirectory() as folder:
        recording = sys.argv[1:] == ["--record"]
        jobs = [
            partial(gate.check, make, Path(folder, name), recording)
            for name, make in datasets.items()
        ]
        try:
            list(run_in_subprocesses(jobs, len(jobs)))
        except ActbenchError as error:
            sys.exit(str(error))
    print(f"Every accuracy is within its tolerance, on {' and '.join(datasets)}.")
