"""A user's script for torchrun that calls `run` twice, and checks that Gloo's threads end.

It imports nothing of torch itself, because the order of those imports is under test.
"""

import faulthandler
import time
from contextlib import suppress
from pathlib import Path

import actbench
from actbench.parallel import distributed
from tests.helpers import wait_until


def has_gloo_thread():
    for path in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # the thread has just ended
            if "gloo" in (path / "comm").read_text():
                return True
    return False


def join_with_rank_0_late():
    if distributed.rank() == 0:
        time.sleep(0.1)
    with distributed.process_group("cpu"):
        assert distributed.broadcast(distributed.rank()) == 0
        assert has_gloo_thread()
        if distributed.rank():
            distributed.broadcast(None)


if __name__ == "__main__":
    faulthandler.dump_traceback_later(200, exit=True)  # or a process that hangs waits for days
    for seed in (0, 1):
        method = "mos[tiny,backbone=test_vit,epochs=1]"
        actbench.run(method, dataset="demo", splits=[1], seeds=[seed], device="cpu")
    # An earlier group's address does harm only for some orders of the ports, which are random.
    for _ in range(10):
        join_with_rank_0_late()
    wait_until(lambda: not has_gloo_thread())
