"""The names that are now in `migrations.runs`."""

from actbench.migrations.runs import had_kinetics_labels as had_kinetics_labels
