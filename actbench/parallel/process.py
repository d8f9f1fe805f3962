"""Jobs in processes of their own, each on one thread, so that they share no random state.

multiprocessing would import the caller's script again, and cannot start inside a Dask worker.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

from actbench._utils.environment import child_environment
from actbench.errors import ActbenchError

Call = Callable[[], object]

_POLL_S = 0.1


def run_in_subprocess(call: Call, stopping: threading.Event | None = None) -> None:
    command = [sys.executable, "-P", "-m", "actbench.parallel.process"]
    with tempfile.TemporaryFile() as reply, tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=reply, stderr=log, env=child_environment()
        )
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            pickle.dump(call, child.stdin)
            child.stdin.flush()
            while child.poll() is None and not (stopping and stopping.is_set()):
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_S)
        if status := child.wait():
            log.seek(0)
            said = log.read()[-3000:].decode(errors="replace")
            raise ActbenchError(f"A job's process ended with status {status}.\n{said}".strip())
        reply.seek(0)
        if error := pickle.load(reply):
            raise error


def on_cores(calls: Sequence[Call], cores: int) -> Iterator[None]:
    """Yields as each finishes. A failure or Ctrl-C ends the others."""
    pool, stopping = ThreadPoolExecutor(cores), threading.Event()
    try:
        for future in as_completed(
            [pool.submit(run_in_subprocess, call, stopping) for call in calls]
        ):
            yield future.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    os.read(0, 1)  # nothing more comes, until the pipe closes
    os._exit(1)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reply, failure = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)  # methods that print must not corrupt the reply
    try:
        call = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        call()
    except (ActbenchError, OSError) as error:
        failure = error
    with reply:
        pickle.dump(failure, reply)


if __name__ == "__main__":
    _serve()
