"""From a method's name to its saved runs, and from those to predictions.

`variants` turns names into entries, and `splits` checks a protocol's splits. `plan` expands the two
into jobs, which `executor` hands out. A `job` fits a `model` for each fold, and saves the run.
"""
