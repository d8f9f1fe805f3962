import os
import time

import psutil


def show(what, value, least=None, most=None):
    target = ""
    if least is not None:
        target = f"at least {least}: {'met' if value >= least else 'MISSED'}"
    if most is not None:
        target = f"at most {most}: {'met' if value <= most else 'MISSED'}"
    print(f"{what:<58} {value:10.4g}  {target}", flush=True)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def cpu_seconds():
    """Return the CPU time of this process and of its children, such as idle decoders."""
    living = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    ended = sum(os.times()[2:4])
    return time.process_time() + ended + sum(times.user + times.system for times in living)


def cpu_timed(function, *arguments):
    """Return the CPU time that a call takes, in all processes."""
    start = cpu_seconds()
    function(*arguments)
    return cpu_seconds() - start
