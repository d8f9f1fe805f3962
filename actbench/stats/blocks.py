"""Tables of blocks by methods."""

from dataclasses import dataclass

from actbench._utils.arrays import Array


@dataclass(frozen=True)
class Blocks:
    """A table of scores for the tests that rank methods within each row."""

    kind: str  # in the plural
    names: list[str]
    values: Array  # (blocks, methods)
    dependence: str = ""  # why the blocks can give no verdict, if they are not independent
