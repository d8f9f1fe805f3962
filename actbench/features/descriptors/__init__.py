"""Local descriptors of a video. Each family's module lists its own in `DESCRIPTORS`."""

from actbench.features.descriptors.base import Descriptor


def get_descriptor(kind: str) -> Descriptor:
    """Return the descriptor of that name, such as `hog-hof`."""
    from actbench.features.descriptors import ofcm, trajectories, windows  # they import numba

    return (windows.DESCRIPTORS | trajectories.DESCRIPTORS | ofcm.DESCRIPTORS)[kind]
