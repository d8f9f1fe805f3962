"""Action-recognition benchmarks. Names load on first use, which keeps the command line quick."""

import importlib
from typing import TYPE_CHECKING, Any

from actbench.errors import ActbenchError

if TYPE_CHECKING:
    from actbench.api import (
        audit,
        compare_on_hard_clips,
        diagnose,
        evaluate,
        load_results,
        predict,
        prepare,
        run,
        write_flow,
    )
    from actbench.datasets.dataset import open_dataset
    from actbench.flow.compute import optical_flow
    from actbench.flow.encodings import encode
    from actbench.interop.torch_data import TorchDataset
    from actbench.results.results import Results
    from actbench.video.decoder import read_frames

__all__ = [
    "ActbenchError",
    "Results",
    "TorchDataset",
    "audit",
    "compare_on_hard_clips",
    "diagnose",
    "encode",
    "evaluate",
    "load_results",
    "open_dataset",
    "optical_flow",
    "predict",
    "prepare",
    "read_frames",
    "run",
    "write_flow",
]

_MODULES = {  # the rest are in actbench.api
    "Results": "actbench.results.results",
    "TorchDataset": "actbench.interop.torch_data",
    "encode": "actbench.flow.encodings",
    "open_dataset": "actbench.datasets.dataset",
    "optical_flow": "actbench.flow.compute",
    "read_frames": "actbench.video.decoder",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'actbench' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES.get(name, "actbench.api")), name)


def __dir__() -> list[str]:
    return __all__
