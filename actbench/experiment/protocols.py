"""Which videos a run is scored on, if not those of a dataset's own splits."""

from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from actbench.errors import InputError, check_ranges

MAX_CLASSES = 200


@with_config(ConfigDict(extra="forbid", str_strip_whitespace=True))
@dataclass(frozen=True)
class Pairs:
    """Cross-validation on each pair of some classes. The pairs take the place of splits."""

    classes: tuple[str, ...] = ()  # none means all
    folds: int = 10
    seed: int = 0  # of the balancing and the folds, so that all runs share them
    grouped: bool = True
    padded: bool = False  # each clip to the longest of its class

    def __post_init__(self) -> None:
        check_ranges(self, {"folds": (2, 100), "seed": (0, 2**32 - 1)})
        if len(set(self.classes)) == 1:
            raise InputError("pairs need at least 2 different classes")
        object.__setattr__(self, "classes", tuple(sorted(set(self.classes))))

    @classmethod
    def parse(cls, text: str) -> "Pairs":
        """`all`, or class names with commas between."""
        names = tuple(name.strip() for name in text.split(",") if name.strip())
        if not names or (len(set(names)) == 1 and names[0].lower() != "all"):
            raise InputError(
                f"--pairs takes 2 classes or more, as in golf,walk, or all: not {text!r}."
            )
        return cls(names if len(set(names)) > 1 else ())

    @property
    def marks(self) -> str:
        flaws = ["uses test labels"] * self.padded + ["folds mix sources"] * (not self.grouped)
        return f" ({', '.join(['class pairs', *flaws])})"
