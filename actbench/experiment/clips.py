"""The names that are now in `experiment.model`."""

from actbench.experiment.model import build_inputs as build_inputs
from actbench.experiment.model import make_clip as make_clip
from actbench.experiment.model import method_context as method_context
