"""Dividing a job among machines that share the workspace: in shards, or on Dask workers."""

import logging
import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from actbench._utils.files import hash_file
from actbench._utils.progress import Reporter
from actbench._utils.records import digest
from actbench.errors import COMMAND_LINE, ActbenchError, ClusterError, InputError, option
from actbench.workspace import Workspace

T = TypeVar("T")

CONNECT_S = 10
SILENCE_S = 120
_POLL_S = 1
_KEPT = "Finished work is kept, and the same command resumes."


@dataclass(frozen=True)
class Shard:
    """One of several commands that divide a job without talking to each other."""

    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Return the shard that a text such as `1/8` names."""
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"A shard is I/N, with I from 1 to N, as in 1/8. {text!r} is not.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def has(self, job: int) -> bool:
        """Return whether a job is its own. The number must not depend on which are finished."""
        return job % self.count == self.number - 1


@cache
def _code_digest() -> str:
    """Return a digest of actbench's own source, which a worker must share."""
    root = Path(__file__).parents[1]
    return digest(
        {path.relative_to(root).as_posix(): hash_file(path) for path in root.rglob("*.py")}
    )


def worker_threads() -> int:
    """Return the number of threads of the Dask worker that runs this call."""
    from distributed import get_worker

    return int(get_worker().state.nthreads)


def _run_on_worker(pickled_call: bytes, token: Path, code: str, command_line: bool) -> Any:
    """Return a call's result, or a user's error, which if raised could pass for a lost connection.

    Args:
        pickled_call: A function of no arguments.
        token: A folder that the caller has just made in the workspace.
        code: The digest of the caller's actbench.
        command_line: Whether the caller is the command line, in whose terms messages then speak.
    """
    if command_line:
        os.environ[COMMAND_LINE] = "1"
    else:
        os.environ.pop(COMMAND_LINE, None)  # the worker may have served a command before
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
    """A connection to a Dask scheduler, which `connected` makes."""

    def __init__(self, client: Any, address: str, token: Path, reporter: Reporter) -> None:
        self._client = client
        self.address = address
        self._token = token
        self._reporter = reporter

    def threads(self) -> int:
        """Return the threads of all present workers. Raise if the scheduler does not answer."""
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
        """Yield results as they come. Dask gives a dead worker's jobs to another."""
        self.threads()
        # Dask would try plain pickle first, which names a user's file as a module to import.
        pickled = [cloudpickle.dumps(call) for call in calls]
        pending = self._client.map(
            _run_on_worker,
            pickled,
            token=self._token,
            code=_code_digest(),
            command_line=COMMAND_LINE in os.environ,
            pure=False,
        )
        checked_at = 0.0
        had_workers = True
        while pending:
            if time.monotonic() - checked_at > _POLL_S:
                has_workers = self.threads() > 0
                if had_workers and not has_workers:
                    self._reporter.note(f"Waiting for workers at {self.address}.")
                checked_at = time.monotonic()
                had_workers = has_workers
            finished = {future for future in pending if future.status not in ("pending", "lost")}
            pending = [future for future in pending if future not in finished]
            yield from map(self._result, finished)
            time.sleep(_POLL_S / 10)


@contextmanager
def connected(
    address: str | None, workspace: Workspace, reporter: Reporter
) -> Iterator[Cluster | None]:
    """Yield the cluster of the scheduler at an address, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ClusterError(
            f"{option('scheduler')} needs Dask."
            ' In a clone of actbench, run: pip install ".[cluster]"'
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
