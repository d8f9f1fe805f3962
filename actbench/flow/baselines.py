"""Moved to actbench.flow.solvers."""

from actbench.flow.solvers import FarnebackSolver

__all__ = ["FarnebackSolver"]
