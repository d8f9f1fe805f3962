"""What the other processes do under torchrun, while rank 0 runs the command."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from actbench import team
from actbench.dataset import open_dataset
from actbench.errors import DivergedError
from actbench.evaluation.model import Model
from actbench.evaluation.variants import Variant
from actbench.methods.contract import Context
from actbench.methods.registry import get_method
from actbench.progress import Reporter


@dataclass(frozen=True)
class Fitting:
    """What a helper needs to train alongside rank 0."""

    home: Path
    dataset: str
    preset: str
    method: str
    recipe: str | None
    parameters: dict[str, object]
    ids: tuple[str, ...]
    seed: int
    checkpoint: Path


def help_train(device: str) -> None:
    while fitting := team.announce(None):
        dataset = open_dataset(fitting.dataset, fitting.home, fitting.preset)
        variant = Variant.settle(get_method(fitting.method), fitting.recipe, fitting.parameters)
        context = Context(fitting.seed, device, Reporter(), fitting.checkpoint)
        with suppress(DivergedError):  # rank 0 has the same loss, and reports it
            Model.fit(variant, dataset, fitting.ids, context)
