"""HOG and HOF of each window, as one vector."""

from actbench.features.descriptors import hof, hog
from actbench.features.windows import window_descriptor

DESCRIPTOR = window_descriptor(hog.HISTOGRAM, hof.HISTOGRAM, joined=True)
