"""The names that are now in `cli.options`."""

from actbench.cli.options import refuse_repeated_options as refuse_repeated_options
