"""What another package needs to add a method. Unlike the rest of the inside, these names stay."""

from actbench.flow.encodings import get_encoding
from actbench.methods.base import Clip, Context, Method, Start, TrainingSet
from actbench.representations.base import ItemWise, Representation
from actbench.representations.flow import Encoded, to_pixels
from actbench.representations.frames import Rgb

__all__ = [
    "Clip",
    "Context",
    "Encoded",
    "ItemWise",
    "Method",
    "Representation",
    "Rgb",
    "Start",
    "TrainingSet",
    "get_encoding",
    "to_pixels",
]
