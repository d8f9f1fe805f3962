"""Dense trajectories (Wang, Kläser, Schmid and Liu, 2011)."""

from actbench.features.trajectories import trajectory_descriptor

DESCRIPTOR = trajectory_descriptor(without_camera=None)
