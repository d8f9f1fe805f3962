"""Jobs on Dask workers that share the workspace."""

import logging
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

import actbench
from actbench._utils.progress import Reporter
from actbench._utils.records import digest, hash_file
from actbench.errors import ActbenchError, ClusterError
from actbench.workspace import Workspace

T = TypeVar("T")

CONNECT_S, SILENCE_S = 10, 120
_POLL_S = 1
_KEPT = "Finished work is kept, and the same command resumes."


@cache
def _code_digest() -> str:
    root = Path(actbench.__file__).parent
    return digest(
        {path.relative_to(root).as_posix(): hash_file(path) for path in root.rglob("*.py")}
    )


def worker_threads() -> int:
    from distributed import get_worker

    return int(get_worker().state.nthreads)


def _on_worker(pickled_call: bytes, token: Path, code: str) -> Any:
    """A user's error comes back as a value, so that it is not taken for a broken connection."""
    host = socket.gethostname()
    if not token.is_dir():
        return ClusterError(
            f"The worker on {host} does not see the workspace {token.parents[1]}."
            " All machines need it at that path."
        )
    if code != _code_digest():
        return ClusterError(
            f"The worker on {host} has another version of actbench. Install this one."
        )
    try:
        return cloudpickle.loads(pickled_call)()
    except (ActbenchError, OSError) as error:
        return error


class Cluster:
    def __init__(self, client: Any, address: str, token: Path, reporter: Reporter) -> None:
        self._client, self.address, self._token, self._reporter = client, address, token, reporter

    def threads(self) -> int:
        """Of all the workers that are there now. It also shows that the scheduler is alive."""
        try:
            if self._client.status == "running":
                return sum(self._client.nthreads(callback_timeout=SILENCE_S).values())
        except Exception as error:  # Dask raises many kinds while it shuts down
            raise self._lost() from error
        raise self._lost()

    def _lost(self) -> ClusterError:
        return ClusterError(f"The scheduler at {self.address} has stopped answering. {_KEPT}")

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            result = future.result(timeout=SILENCE_S)
        except KilledWorker as error:
            raise ClusterError(
                f"Several workers died on one job. They may lack memory. {_KEPT}"
            ) from error
        except (CancelledError, OSError) as error:
            raise self._lost() from error
        except Exception as error:
            raise ClusterError(
                f"A job failed on the cluster with {error!r:.500}."
                " The scheduler and workers need the same actbench as this command."
            ) from error
        if isinstance(result, Exception):
            raise result
        return result

    def each(self, calls: Sequence[Callable[[], T]]) -> Iterator[T]:
        """Yields results as they come. Dask gives a dead worker's jobs to another."""
        self.threads()
        # Dask would try plain pickle first, which names a user's file as a module to import.
        pickled = [cloudpickle.dumps(call) for call in calls]
        pending = self._client.map(
            _on_worker, pickled, token=self._token, code=_code_digest(), pure=False
        )
        checked, had_workers = 0.0, True
        while pending:
            if time.monotonic() - checked > _POLL_S:
                if not (has_workers := self.threads() > 0) and had_workers:
                    self._reporter.note(f"Waiting for workers at {self.address}.")
                checked, had_workers = time.monotonic(), has_workers
            finished = {future for future in pending if future.status not in ("pending", "lost")}
            pending = [future for future in pending if future not in finished]
            yield from map(self._result, finished)
            time.sleep(_POLL_S / 10)


@contextmanager
def connected(
    address: str | None, workspace: Workspace, reporter: Reporter
) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ClusterError(
            "--scheduler needs Dask. In a clone of actbench, run: pip install '.[cluster]'"
        ) from error
    for name in ("distributed", "distributed.client"):  # their faults are ours to report
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (AssertionError, OSError, OverflowError, TypeError, ValueError) as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}."
            " Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from error
    try:
        with workspace.staging() as token:
            yield Cluster(client, address, token, reporter)
    finally:
        with suppress(Exception):  # a dead scheduler cannot say goodbye
            client.close(timeout=CONNECT_S)
