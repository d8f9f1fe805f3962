"""All that a user's method, representation, protocol or flow estimator needs. Names are stable."""

from actbench._utils.records import added_later
from actbench._utils.text_table import Table
from actbench.datasets.dataset import Dataset
from actbench.datasets.manifest import Split
from actbench.errors import InputError
from actbench.flow.encodings import get_encoding
from actbench.flow.estimator import FlowEstimator
from actbench.methods.base import Clip, Context, Method, Panel, Start, TrainingSet
from actbench.protocols.base import EvalSplit, Protocol
from actbench.representations.base import ItemWise, Job, Representation, Summary
from actbench.representations.flow import Encoded, to_pixels
from actbench.representations.frames import GreyFrames, Rgb
from actbench.runs.record import Run
from actbench.stats.outcomes import Blocks

__all__ = [
    "Blocks",
    "Clip",
    "Context",
    "Dataset",
    "Encoded",
    "EvalSplit",
    "FlowEstimator",
    "GreyFrames",
    "InputError",
    "ItemWise",
    "Job",
    "Method",
    "Panel",
    "Protocol",
    "Representation",
    "Rgb",
    "Run",
    "Split",
    "Start",
    "Summary",
    "Table",
    "TrainingSet",
    "added_later",
    "get_encoding",
    "to_pixels",
]
