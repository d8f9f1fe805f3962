"""A user's table of results, as the leaderboard takes it."""

from collections.abc import Sequence
from pathlib import Path

from actbench.stats.blocks import Blocks


def read_table(path: Path, mapping: Sequence[str] = ()) -> tuple[list[str], Blocks, list[str]]:
    """Return the methods' names, their scores, and notes on what was understood and is unused."""
    from actbench.readers.results_table import read_results_table

    scores, notes = read_results_table(path, mapping)
    blocks = Blocks(scores.index.name, list(scores.index), scores.to_numpy())
    return list(scores.columns), blocks, notes
