"""The state of an unfinished training, in one file that is replaced whole."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from actbench._utils.records import check_format
from actbench.errors import CacheError

FORMAT = 2  # 1 also kept a factor for each parameter group's learning rate, which is not read
MIN_INTERVAL_S = 30.0
WORK_PER_SAVE = 30  # so that saving takes about 3% of the time at most


class Checkpoints:
    """Loads and saves the checkpoint at `path`. With no path, it does neither."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._next_save_at = time.monotonic() + MIN_INTERVAL_S

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, on the CPU, or None if there is none."""
        if not self._path or not self._path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self._path, map_location="cpu", weights_only=True)
            version = state["format"]
        except Exception as error:  # torch's reader raises many kinds
            raise CacheError(
                f"{self._path} is damaged. Delete it to start that run over."
            ) from error
        check_format(self._path, version, FORMAT)
        return state

    def save_if_due(self, get_state: Callable[[], dict[str, Any]]) -> None:
        """Save what `get_state` returns, if enough time has passed since the last save."""
        started_at = time.monotonic()
        if not self._path or started_at < self._next_save_at:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self._path.with_suffix(".unfinished")
        with unfinished.open("wb") as file:
            try:
                torch.save({"format": FORMAT, **get_state()}, file)
            except RuntimeError as error:  # torch hides a full disk's error behind its own
                unfinished.unlink()
                raise error.__context__ or error from None
        unfinished.replace(self._path)
        now = time.monotonic()
        self._next_save_at = now + max(MIN_INTERVAL_S, WORK_PER_SAVE * (now - started_at))
