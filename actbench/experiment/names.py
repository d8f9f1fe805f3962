"""The names that are now in `experiment.variants`."""

from actbench.experiment.variants import MethodChoice as MethodChoice
from actbench.experiment.variants import make_entries as make_entries
