import os
import time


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
    """Return the CPU time of this process and of its finished children."""
    return sum(os.times()[:4])
